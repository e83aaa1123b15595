import json

from harness.providers.decode import decode
from harness.rewrite.strings import edit_strings
from tests.support.corpus import exchanges
from tests.support.damage import every_damage

PROVIDERS = {"gemini": "gcp.gemini", "vertex": "gcp.vertex_ai", "bedrock": "aws.bedrock"}
FINISHES = {
    "stop": {"stop", "end_turn", "STOP", "completed"},
    "tool_calls": {"tool_calls", "tool_use"},
    "length": {"length", "max_tokens", "MAX_TOKENS", "incomplete:max_output_tokens"},
    "refusal": {"SAFETY"},
    None: {None},
}
FAILURES = {400: "bad_request", 401: "auth", 404: "model_not_found", 429: "rate_limit"}


def indexed(corpus):
    files = json.loads((corpus / "wire/index.json").read_text())["files"]
    pairs = [
        pair
        for file in files
        for pair in zip(exchanges(corpus / "wire" / file["file"]), file["interactions"], strict=True)
    ]
    assert len(pairs) == 52
    return pairs


def expected_finish(facts):
    if facts["error_120"]:
        return "error"
    if facts["refusal_60"]:
        return "refusal"
    finish = next(ours for ours, theirs in FINISHES.items() if facts["finish_reason"] in theirs)
    return "tool_calls" if finish == "stop" and facts["tool_calls"] else finish


def expected_tokens(facts):
    if facts["input_tokens"] is None:
        return None, None
    usage = facts["usage_raw"] or {}
    cached = usage.get("cache_read_input_tokens", 0) + usage.get("cache_creation_input_tokens", 0)
    return facts["input_tokens"] + cached, (facts["output_tokens"] or 0) + usage.get("thoughtsTokenCount", 0)


def test_every_exchange_decodes_as_the_index_says(corpus):
    for exchange, facts in indexed(corpus):
        call = decode(*exchange)
        assert call.provider == PROVIDERS.get(facts["provider"], facts["provider"])
        assert call.model and call.messages
        assert call.streamed == facts["streamed"]
        assert (call.text[:60], len(call.text)) == (facts["text_60"], facts["text_chars"])
        assert [made.name for made in call.tool_calls] == facts["tool_names"]
        assert all(isinstance(made.arguments, dict) and made.name in call.tools for made in call.tool_calls)
        assert all(message.tool_name for message in call.messages if message.role == "tool")
        assert call.finish == expected_finish(facts)
        assert (call.input_tokens, call.output_tokens) == expected_tokens(facts)
        if said := facts["error_120"] or facts["refusal_60"]:
            assert call.error.startswith(said)
        unknown_model = "model identifier" in (facts["error_120"] or "")
        assert call.failure == ("model_not_found" if unknown_model else FAILURES.get(facts["status"]))


def test_every_fault_that_applies_changes_the_decoded_call(corpus):
    def seen(call):
        return call.text, call.tool_calls, call.finish, call.failure

    for exchange, facts in indexed(corpus):
        applied = every_damage(exchange)
        assert bool(applied) == (facts["status"] == 200)
        for kind, damaged in applied.items():
            call = decode(*damaged)
            assert seen(call) != seen(decode(*exchange))
            assert call.failure in (None, kind)


def test_every_text_can_be_replaced_across_its_events(corpus):
    for exchange, _ in indexed(corpus):
        before = decode(*exchange)
        private = before.text[2:30]
        if len(private) < 20:
            continue

        def find(text, private=private):
            start = text.find(private)
            return [(start, start + len(private), "[x]")] if start >= 0 else []

        exchange.chunks = edit_strings(exchange.headers["content-type"], exchange.chunks, find)
        after = decode(*exchange)
        assert after.text == before.text.replace(private, "[x]", 1)
        assert (after.finish, after.failure, after.tool_calls) == (before.finish, None, before.tool_calls)
