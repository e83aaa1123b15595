"""The items of OpenAI Responses that are tool calls, tool results and declarations of tools."""

from typing import Any

from harness.models import Call, Message
from harness.providers.messages import digest, tool_result
from harness.providers.reply import Place
from harness.providers.values import Json, dump, obj, objects, string

_APPROVAL = "mcp_approval_request"
_NAMED = {"function_call": "arguments", "custom_tool_call": "input"}
# These have no name, so a call and its declaration both go by their type. Others say who runs them.
_BUILT_IN = ("shell", "local_shell", "apply_patch", "computer")
_ARGUMENTS = ("action", "actions", "operation", "arguments")
_BOOKKEEPING = ("type", "id", "call_id", "status", "execution")


def client_call(item: Json) -> tuple[str, str, Place] | None:
    """Return the name, id and place of the arguments of a call that the app is to run, or None."""
    kind, call_id = string(item.get("type")), string(item.get("call_id") or item.get("id"))
    if kind in _NAMED:
        return string(item.get("name")), string(item.get("call_id")), (item, _NAMED[kind])
    name = kind.removesuffix("_call")
    if kind != _APPROVAL:
        if name == kind or not _runs_in_the_app(name, item):
            return None
        if key := next((key for key in _ARGUMENTS if item.get(key) is not None), None):
            return name, call_id, (item, key)
    fields = {key: value for key, value in item.items() if key not in _BOOKKEEPING and value is not None}
    return name, call_id, ({"arguments": fields}, "arguments")


def provider_tool(item: Json) -> str:
    """Return the name of the tool that the provider runs for this item, or asks for leave to run."""
    kind = string(item.get("type"))
    if kind == _APPROVAL or (kind.endswith("_call") and not client_call(item)):
        return string(item.get("name")) or kind.removesuffix("_call")
    return ""


def client_result(item: Json) -> Message | None:
    """Return the item as a tool's result, or None when it is not one."""
    kind, output = string(item.get("type")), item.get("output")
    failed = item.get("status") == "failed"
    if kind == "mcp_approval_response":
        verdict = "approved" if item.get("approve") else "declined"
        return tool_result(verdict, item.get("approval_request_id"))
    if not kind.endswith(("_call_output", "_search_output")) or item.get("execution") == "server":
        return None
    if kind == "tool_search_output":
        output = dump([tool.get("name") for tool in objects(item.get("tools"))])
    elif kind == "computer_call_output":  # a screen that has changed is no repeat of the last result
        output = f"screenshot {digest([output])}"
    elif kind == "shell_call_output" and (runs := objects(output)):
        outcomes = [obj(run.get("outcome")) for run in runs]
        failed = any(outcome.get("exit_code") or outcome.get("type") == "timeout" for outcome in outcomes)
        output = [text for run in runs for key in ("stdout", "stderr") if (text := string(run.get(key)))]
    return tool_result(output, item.get("call_id") or item.get("id"), is_error=failed)


def declare(call: Call, tools: Any) -> None:
    """Add the tools that the model may ask the app to run."""
    for group in objects(tools):
        for tool in objects(group.get("tools")) or [group]:  # a namespace holds further tools
            kind = string(tool.get("type")).removesuffix("_use_preview")
            if name := string(tool.get("name")) or (kind if _runs_in_the_app(kind, tool) else ""):
                call.tools[name] = obj(tool.get("parameters"))
                if name == kind == "video_read":
                    call.tools["video_metadata"] = {}
            elif kind == "mcp" and tool.get("require_approval") != "never":
                call.tools[_APPROVAL] = {}


def _runs_in_the_app(name: str, node: Json) -> bool:
    hosted = string(obj(node.get("environment")).get("type")).startswith("container")
    return node.get("execution") == "client" or (name in _BUILT_IN and not hosted)
