"""A request's options and tools, in one vocabulary, whichever provider or tracer has spelled them."""

import re
from collections.abc import Iterator, Mapping
from typing import Any

from harness.providers.values import Json, array, load, obj, objects, string

# Those that shape a reply, by each name that they have once it is folded. A trace keeps no others, which
# are as often a customer's id.
_OPTIONS = {
    "max_tokens": ("maxtokens", "maxcompletiontokens", "maxoutputtokens", "numpredict"),
    "temperature": ("temperature",),
    "top_p": ("topp",),
    "top_k": ("topk",),
    "stop": ("stop", "stopsequences"),
    "seed": ("seed",),
    "frequency_penalty": ("frequencypenalty",),
    "presence_penalty": ("presencepenalty",),
    "n": ("n", "choicecount", "candidatecount"),
    "tool_choice": ("toolchoice",),
    "parallel_tool_calls": ("paralleltoolcalls",),
    "reasoning_effort": ("reasoningeffort",),
    "thinking": ("thinking", "think", "thinkingconfig"),
    "logit_bias": ("logitbias",),
    "dimensions": ("dimensions",),
    "previous_response_id": ("previousresponseid",),
    "response_format": ("responseformat", "format", "outputformat", "responsemimetype", "outputtype"),
    "response_schema": ("responseschema", "responsejsonschema"),
}
_NAME_OF = {spelling: name for name, spellings in _OPTIONS.items() for spelling in spellings}
# Fields that only hold other options.
_HOLDERS = ("options", "config", "generationconfig", "inferenceconfig", "extrabody", "text", "outputconfig")
# A reply repeats these although its request left them out, and some tracers read them there.
DEFAULTS = {
    "temperature": 1,
    "top_p": 1,
    "frequency_penalty": 0,
    "presence_penalty": 0,
    "n": 1,
    "tool_choice": "auto",
    "parallel_tool_calls": True,
    "response_format": "text",
    "reasoning_effort": "medium",
}
_SCHEMAS = ("parameters", "input_schema", "inputSchema", "parametersJsonSchema", "parameters_json_schema")
_TOOL_LISTS = ("functionDeclarations", "function_declarations")


def read_options(fields: Mapping[str, Any]) -> dict[str, Any]:
    """Return the options that shape a reply, from a request's body or a tracer's list of parameters."""
    options: dict[str, Any] = {}
    for path, value in option_fields(fields):
        options |= read_option(path, value)
    return options


def option_fields(fields: Mapping[str, Any], above: str = "") -> Iterator[tuple[str, Any]]:
    """Yield each field that has a value, by its path, with those that only hold others opened up."""
    for name, value in fields.items():
        if _folded(name) in _HOLDERS and isinstance(_decoded(value), dict):
            yield from option_fields(_decoded(value), f"{above}{name}.")
        elif name == "reasoning" and isinstance(_decoded(value), dict):
            effort = {"reasoning_effort": _decoded(value).get("effort")}
            rest = {key: item for key, item in _decoded(value).items() if key != "effort"}
            yield from option_fields(effort | rest, f"{above}{name}.")
        elif value not in (None, "", [], {}):
            yield f"{above}{name}", value


def read_option(path: str, value: Any) -> dict[str, Any]:
    """Return the options that one field sets. That is none, for a field that we do not compare."""
    name = _NAME_OF.get(_folded(path)) or _NAME_OF.get(_folded(path.rpartition(".")[2]))
    if name == "stop":
        stops = array(_decoded(value)) or [value]
        return {} if value == "[]" else {name: stops}
    value = _decoded(value)
    if name is None or value in (None, [], {}):
        return {}
    if name == "response_format":
        return _format(value)
    if name == "tool_choice":
        return {name: _tool_choice(value)}
    return {name: value}


def read_tools(declared: Any) -> dict[str, Any]:
    """Return each declared tool's `description` and `parameters`, as far as they are given, by its name."""
    tools: dict[str, Any] = {}
    for item in objects([_decoded(each) for each in array(_decoded(declared))]):
        listed = next((item[key] for key in _TOOL_LISTS if item.get(key)), None)
        if listed:
            tools |= read_tools(listed)
            continue
        tool = obj(item.get("function") or item.get("custom") or item.get("toolSpec")) or item
        # One that the provider runs has a type and no name or, at Google, is its only key.
        name = string(tool.get("name") or tool.get("type")) or next(iter(tool), "")
        schema = obj(_decoded(next((tool[key] for key in _SCHEMAS if tool.get(key)), None)))
        parts = {"description": string(tool.get("description")), "parameters": schema.get("json", schema)}
        tools[name] = {key: part for key, part in parts.items() if part}
    return tools


def _folded(name: str) -> str:
    return re.sub(r"[\W_]", "", name).lower()


def _decoded(value: Any) -> Any:
    """Tracers that keep only flat values write the others as JSON."""
    if isinstance(value, str):
        return load(value, default=value)
    return value


def _format(wanted: Any) -> dict[str, Any]:
    if not isinstance(wanted, dict):
        return {"response_format": "text" if str(wanted).startswith("text") else "json"}
    kind = wanted.get("type")
    if kind in ("text", "json_object"):
        return {"response_format": "text" if kind == "text" else "json"}
    schema: Json = wanted  # Ollama's is the schema itself
    if kind in ("json_schema", "json"):
        schema = obj(obj(wanted.get("json_schema")).get("schema") or wanted.get("schema"))
    if not schema:
        return {"response_format": "json"}
    return {"response_format": "json", "response_schema": schema}


def _tool_choice(choice: Any) -> Any:
    if isinstance(choice, dict):
        named = obj(choice.get("function")).get("name") or choice.get("name") or choice.get("toolName")
        choice = named or choice.get("type") or choice
    return "required" if choice == "any" else choice
