"""A request's options and tools, in one vocabulary, whichever provider or tracer has spelled them."""

import re
from collections.abc import Iterator, Mapping
from itertools import dropwhile
from typing import Any

from harness.providers.messages import digest
from harness.providers.values import Json, array, load, obj, objects, string

# The common options, by each name that they have once it is folded.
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
STREAM_FIELDS = ("stream", "stream_options")
# These are read as the conversation, the model or the tools, or are the client's and never sent.
_NO_OPTIONS = re.compile(
    "model|modelid|messages|input|contents|prompts?|system|instructions|systeminstruction|tools|functions"
    "|stream|streamoptions|timeout|headers|extraheaders|extraquery|betas|apikey|apibase|baseurl"
)
# These shape no reply, and often name a customer. So a trace does not keep them.
_LABELS = re.compile("user|metadata|labels|safetyidentifier|promptcachekey|store|servicetier")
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


def read_options(fields: Mapping[str, Any], *, is_body: bool = False) -> dict[str, Any]:
    """Return the options in a request's body, or the common ones among a tracer's parameters."""
    options: dict[str, Any] = {}
    for name, value in _fields(fields):
        if _folded(name) in _NAME_OF:
            options |= _common_option(_NAME_OF[_folded(name)], value)
        elif is_body and not (_NO_OPTIONS.fullmatch(_folded(name)) or _LABELS.fullmatch(_folded(name))):
            options[name] = value
    speakers = [each.get("name") for each in objects(fields.get("messages")) if each.get("role") != "tool"]
    if is_body and any(speakers):
        options["messages.name"] = speakers
    return options


def is_common(option: str) -> bool:
    """Return whether an option is one that we know by name. Any other may be a tracer's or a library's."""
    return option in _OPTIONS


def labels_in(body: Mapping[str, Any]) -> list[str]:
    """Return the names of a request's fields that no trace keeps."""
    return [name for name, _ in _fields(body) if _LABELS.fullmatch(_folded(name))]


def option_name(path: str) -> str:
    """Return the name by which the field at a request's path is compared."""
    names = path.split(".")
    if names[:-1] in (["tools"], ["tools", "function"]):
        return f"tools.{names[-1]}"
    rest = ".".join(dropwhile(lambda name: _folded(name) in _HOLDERS, names))
    return _NAME_OF.get(_folded(rest), rest)


def _fields(fields: Mapping[str, Any]) -> Iterator[tuple[str, Any]]:
    """Yield each field that has a value, with those that only hold others opened up."""
    for name, value in fields.items():
        if _folded(name) in _HOLDERS and isinstance(_decoded(value), dict):
            yield from _fields(_decoded(value))
        elif name == "reasoning" and isinstance(_decoded(value), dict):
            yield from _fields({f"reasoning_{key}": item for key, item in _decoded(value).items()})
        elif value not in (None, "", [], {}):
            yield name, value


def _common_option(name: str, value: Any) -> dict[str, Any]:
    if name == "stop":
        stops = array(_decoded(value)) or [value]
        return {} if value == "[]" else {name: stops}
    value = _decoded(value)
    if value in (None, [], {}):
        return {}
    if name == "response_format":
        described = obj(obj(value).get("json_schema")) or obj(value)
        is_schema = obj(value).get("type") == "json_schema"
        return _format(value) | _rest(name, described if is_schema else {}, "type", "schema")
    if name == "tool_choice":
        return {name: _tool_choice(value)} | _rest(name, obj(value), "type", "function", "name", "toolName")
    return {name: value}


def _rest(option: str, fields: Json, *read: str) -> dict[str, Any]:
    """Return the fields of an option that have not been read, as options of their own."""
    return {
        f"{option}.{key}": value for key, value in fields.items() if key not in read and value is not None
    }


def read_tools(declared: Any) -> dict[str, Any]:
    """Return each declared tool's `description`, `parameters` and other fields, if given, by its name."""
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
        read = ("name", "type", "description", "cache_control", "headers", "authorization", *_SCHEMAS)
        tools[name] |= {key: value for key, value in tool.items() if key not in read and value is not None}
        if "server_url" in tools[name]:  # an MCP server's, which may hold its key as its headers do
            tools[name]["server_url"] = digest([tool["server_url"]])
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
