"""One conversation, as each format spells it."""

import pytest

from harness.models import Message, ToolCall
from harness.providers.decode import decode
from tests.support.replies import BEDROCK, COHERE, GEMINI, INTERACTIONS, INVOKE, OPENAI, exchange

SCHEMA = {"type": "object", "properties": {"n": {"type": "integer"}}}
RESULT = '{"error": "gone"}'
DECLARED = {"name": "look", "parameters": SCHEMA}


def chat(arguments):
    made = {"id": "c1", "function": {"name": "look", "arguments": arguments}}
    return {
        "messages": [
            {"role": "developer", "content": "Be brief."},
            {"role": "user", "content": "Hi"},
            {"role": "assistant", "content": "Wait.", "tool_calls": [made]},
            {"role": "tool", "tool_call_id": "c1", "content": RESULT},
        ],
        "tools": [{"type": "function", "function": DECLARED}],
    }


def gemini(call, response, system, declarations, config):
    return {
        system: {"parts": [{"text": "Be brief."}]},
        "contents": [
            {"parts": [{"text": "Hi"}]},
            {
                "role": "model",
                "parts": [{"text": "Wait."}, {call: {"id": "c1", "name": "look", "args": {"n": 1}}}],
            },
            {"parts": [{response: {"id": "c1", "name": "look", "response": {"error": "gone"}}}]},
        ],
        "tools": [
            {
                declarations: [
                    {"name": "look", "parameters": {"type": "OBJECT", "properties": {"n": {"type": 3}}}}
                ]
            }
        ],
        **config,
    }


CHAT = chat('{"n": 1}') | {"response_format": {"type": "json_schema", "json_schema": {"schema": SCHEMA}}}
RESPONSES = {
    "instructions": "Be brief.",
    "input": [
        {"role": "user", "content": [{"type": "input_text", "text": "Hi"}]},
        {"type": "reasoning", "summary": []},
        {"type": "message", "role": "assistant", "content": [{"type": "output_text", "text": "Wait."}]},
        {"type": "function_call", "call_id": "c1", "name": "look", "arguments": '{"n": 1}'},
        {"type": "function_call_output", "call_id": "c1", "output": RESULT},
    ],
    "tools": [{"type": "function", **DECLARED}, {"type": "web_search"}],
    "text": {"format": {"type": "json_schema", "schema": SCHEMA}},
}
ANTHROPIC = {
    "system": [{"type": "text", "text": "Be brief."}],
    "messages": [
        {"role": "user", "content": "Hi"},
        {
            "role": "assistant",
            "content": [
                {"type": "thinking", "thinking": "Hm."},
                {"type": "text", "text": "Wait."},
                {"type": "tool_use", "id": "c1", "name": "look", "input": {"n": 1}},
            ],
        },
        {
            "role": "user",
            "content": [{"type": "tool_result", "tool_use_id": "c1", "content": RESULT, "is_error": True}],
        },
    ],
    "tools": [{"name": "look", "input_schema": SCHEMA}],
    "output_config": {"format": {"type": "json_schema", "schema": SCHEMA}},
}
CONVERSE = {
    "system": [{"text": "Be brief."}, {"cachePoint": {"type": "default"}}],
    "messages": [
        {"role": "user", "content": [{"text": "Hi"}]},
        {
            "role": "assistant",
            "content": [
                {"text": "Wait."},
                {"toolUse": {"toolUseId": "c1", "name": "look", "input": {"n": 1}}},
            ],
        },
        {
            "role": "user",
            "content": [
                {
                    "toolResult": {
                        "toolUseId": "c1",
                        "status": "error",
                        "content": [{"json": {"error": "gone"}}],
                    }
                }
            ],
        },
    ],
    "toolConfig": {"tools": [{"toolSpec": {"name": "look", "inputSchema": {"json": SCHEMA}}}]},
    "outputConfig": {
        "textFormat": {
            "type": "json_schema",
            "structure": {"jsonSchema": {"schema": str(SCHEMA).replace("'", '"')}},
        }
    },
}
CAMEL = {"generationConfig": {"responseMimeType": "application/json", "responseJsonSchema": SCHEMA}}
SNAKE = {"generation_config": {"response_mime_type": "application/json", "response_schema": SCHEMA}}
# URL, request, and whether the format can flag a result as an error.
REQUESTS = [
    (f"{OPENAI}/chat/completions", CHAT, False),
    (f"{OPENAI}/responses", RESPONSES, False),
    ("https://api.anthropic.com/v1/messages", ANTHROPIC, True),
    (f"{BEDROCK}/converse", CONVERSE, True),
    ("http://localhost:11434/api/chat", chat({"n": 1}) | {"format": SCHEMA}, False),
    (
        f"{GEMINI}:generateContent",
        gemini("functionCall", "functionResponse", "systemInstruction", "functionDeclarations", CAMEL),
        True,
    ),
    (
        f"{GEMINI}:generateContent",
        gemini("function_call", "function_response", "system_instruction", "function_declarations", SNAKE),
        True,
    ),
]


INTERACTION = {
    "system_instruction": "Be brief.",
    "input": [
        {"type": "user_input", "content": [{"type": "text", "text": "Hi"}]},
        {"type": "thought", "signature": "AA=="},
        {"type": "model_output", "content": [{"type": "text", "text": "Wait."}]},
        {"type": "function_call", "id": "c1", "name": "look", "arguments": {"n": 1}},
        {"type": "function_result", "call_id": "c1", "result": {"error": "gone"}, "is_error": True},
    ],
    "tools": [{"type": "function", **DECLARED}, {"type": "google_search"}],
    "response_format": {"type": "text", "mime_type": "application/json", "schema": SCHEMA},
}
COHERE_CHAT = chat('{"n": 1}') | {"response_format": {"type": "json_object", "json_schema": SCHEMA}}
COHERE_CHAT["messages"][-1]["content"] = [{"type": "document", "document": {"data": {"error": "gone"}}}]
REQUESTS += [
    (INTERACTIONS, INTERACTION, True),
    (f"{COHERE}/v2/chat", COHERE_CHAT, False),
    *(
        (INVOKE.format("any"), body, flagged)
        for url, body, flagged in REQUESTS
        if url.endswith(("/converse", "/chat/completions"))
    ),
]


def asked(url, request):
    return decode(*exchange(url, {"model": "m", **request}, []))


@pytest.mark.parametrize(("url", "body", "flagged"), REQUESTS)
def test_the_conversation_reads_the_same(url, body, flagged):
    call = asked(url, body)
    assert call.messages == [
        Message("system", "Be brief."),
        Message("user", "Hi"),
        Message("assistant", "Wait.", [ToolCall("look", {"n": 1}, "c1")]),
        Message("tool", RESULT, tool_call_id="c1", tool_name="look", is_error=flagged),
    ]
    assert (call.tools, call.json_mode, call.reply_schema) == ({"look": SCHEMA}, True, SCHEMA)


def test_a_chained_response_names_the_one_before():
    call = asked(f"{OPENAI}/responses", {"input": "More", "previous_response_id": "r0"})
    assert (call.previous_id, call.json_mode) == ("r0", False)


def test_a_chained_interaction_names_the_one_before():
    call = asked(INTERACTIONS, {"input": {"type": "text", "text": "More"}, "previous_interaction_id": "r0"})
    assert (call.previous_id, call.messages) == ("r0", [Message("user", "More")])


def test_coheres_first_version_matches_results_by_name():
    made = {"name": "look", "parameters": {"n": 1}}
    request = {
        "preamble": "Be brief.",
        "chat_history": [{"role": "USER", "message": "Hi"}, {"role": "CHATBOT", "tool_calls": [made]}],
        "message": "",
        "tool_results": [{"call": made, "outputs": [{"error": "gone"}]}],
        "tools": [{"name": "look", "parameter_definitions": {"n": {"type": "int", "required": True}}}],
        "response_format": {"type": "json_object", "schema": SCHEMA},
    }
    call = asked(f"{COHERE}/v1/chat", request)
    assert call.messages == [
        Message("system", "Be brief."),
        Message("user", "Hi"),
        Message("assistant", "", [ToolCall("look", {"n": 1})]),
        Message("tool", RESULT, tool_name="look"),
    ]
    assert (call.tools, call.reply_schema) == ({"look": SCHEMA | {"required": ["n"]}}, SCHEMA)


def test_two_images_tell_apart():
    def sent(image):
        content = [{"type": "text", "text": "What?"}, {"type": "image_url", "image_url": {"url": image}}]
        return asked(
            f"{OPENAI}/chat/completions", {"messages": [{"role": "user", "content": content}]}
        ).messages

    assert sent("a") == sent("a") != sent("b")
    assert sent("a")[0].text == "What?"


def test_geminis_dialect_becomes_json_schema():
    dialect = {"type": "ARRAY", "min_items": "1", "items": {"any_of": [{"type": "STRING", "nullable": True}]}}
    request = {"contents": [], "generationConfig": {"responseSchema": dialect}}
    assert asked(f"{GEMINI}:generateContent", request).reply_schema == {
        "type": "array",
        "minItems": 1,
        "items": {"anyOf": [{"type": ["string", "null"], "nullable": True}]},
    }


@pytest.mark.parametrize(
    ("url", "naming"),
    [
        (f"{OPENAI}/chat/completions", lambda name: {"documents": [{"text": name}]}),
        (f"{OPENAI}/chat/completions", lambda name: {"prediction": {"type": "content", "content": name}}),
        (
            f"{OPENAI}/responses",
            lambda name: {"tools": [{"type": "file_search", "vector_store_ids": [name]}]},
        ),
        (
            f"{OPENAI}/responses",
            lambda name: {"tools": [{"vector_store_ids": ["a"], "filters": {"value": name}}]},
        ),
        (f"{OPENAI}/responses", lambda name: {"tools": [{"container": {"file_ids": [name]}}]}),
        (
            f"{GEMINI}:generateContent",
            lambda name: {"tools": [{"fileSearch": {"fileSearchStoreNames": [name]}}]},
        ),
    ],
)
def test_what_the_model_reads_besides_the_messages_is_a_source(url, naming):
    def sources(fields):
        request = {"model": "m", "messages": [], "input": "Hi", "contents": []} | fields
        return decode(*exchange(url, request, {})).sources

    assert sources(naming("one")) == sources(naming("one") | {"temperature": 1}) != sources(naming("other"))
    assert sources({"tools": [{"type": "web_search"}, {"type": "function", **DECLARED}]}) == ""
