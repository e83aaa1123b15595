import json
import os
import re
from dataclasses import dataclass

import pytest
from pydantic import BaseModel

from harness.diagnose.align import align
from harness.diagnose.layers import diagnose
from harness.diagnose.parse import parse
from harness.errors import Unscored
from harness.models import ToolCall
from tests.diagnose.build import LOOKUP, chat, failed, http

FENCED = '```json\n{"score": 1}\n```'
ITEMS = ["a", "b", "c"]
LABELS = {"billing": 1}


class Verdict(BaseModel):
    score: float


@dataclass
class Plain:
    score: float


def run(app, text, calls=None, **fields):
    try:
        app(text)
    except Exception as error:
        return diagnose([chat(text, **fields)] if calls is None else calls, error)
    pytest.fail("the app did not raise")


def reads_score(text):
    data = json.loads(text)
    return data["score"] + 1


def zips(text):
    scores = json.loads(text)
    for item, score in zip(ITEMS, scores, strict=True):
        print(item, score)


def indexes(text):
    scores = [float(score) for score in json.loads(text)]
    return [scores[n] for n in range(3)]


def looks_up_ids(text):
    by_id = {verdict["id"]: verdict for verdict in json.loads(text)}
    return [by_id[item] for item in ITEMS]


def trusts_ids(text):
    known = dict.fromkeys(ITEMS)
    return [known[verdict["id"]] for verdict in json.loads(text)]


def wraps(text):
    try:
        json.loads(text)
    except ValueError:
        raise RuntimeError("malformed") from None


def groups(text):
    try:
        json.loads(text)
    except ValueError as error:
        inner = error
    raise ExceptionGroup("tasks", [RuntimeError("other"), inner])


def slips_after_reading_a_fence(text):
    try:
        json.loads(text)
    except ValueError:
        return parse(text)["score"] / 0


def misuses_own_dict(text):
    options = {"a": 1}
    return parse(text), options["score"]


def misuses_own_list(text):
    return parse(text), ITEMS[7]


def zips_own_lists(text):
    other = [1.5]
    return parse(text), list(zip(ITEMS, other, strict=True))


@pytest.mark.parametrize(
    ("app", "text", "cause"),
    [
        (json.loads, FENCED, "code_fence"),
        (json.loads, 'Sure: {"a": 1}', "surrounding_text"),
        (json.loads, "No idea.", "not_json"),
        (json.loads, "", "empty"),
        (lambda text: json.loads(None), "", "empty"),
        (lambda text: json.loads(text.strip("`")), FENCED, "code_fence"),
        (lambda text: json.loads(text[text.find("{") : text.rfind("}") + 1]), "No idea.", "not_json"),
        (lambda text: json.loads(re.search("{.*}", text).group()), '{"a": 1', "not_json"),
        (lambda text: json.loads(text[1:]), '{"a": 1}', "exception"),
        (wraps, FENCED, "code_fence"),
        (groups, FENCED, "code_fence"),
        (Verdict.model_validate_json, FENCED, "code_fence"),
        (Verdict.model_validate_json, '{"rating": 1}', "invalid_fields"),
        (lambda text: Verdict(**parse(text)), '{"score": "high"}', "invalid_fields"),
        (lambda text: Plain(**json.loads(text)), '{"rating": 1}', "invalid_fields"),
        (lambda text: json.loads(text)["rating"], '{"score": 1}', "invalid_fields"),
        (lambda text: float(json.loads(text)["score"]), '{"score": "high"}', "invalid_fields"),
        (lambda text: json.loads(text).get("score"), "[1]", "invalid_fields"),
        (reads_score, '{"rating": 1}', "invalid_fields"),
        (reads_score, '{"score": "1"}', "invalid_fields"),
        (reads_score, '{"score": null}', "invalid_fields"),
        (reads_score, "[1]", "invalid_fields"),
        (float, "About seven.", "invalid_fields"),
        (lambda text: LABELS[text], "Billing!", "invalid_fields"),
        (zips, "[1, 2]", "count_mismatch"),
        (indexes, "[1, 2]", "count_mismatch"),
        (lambda text: align(ITEMS, parse(text)), "[1]", "count_mismatch"),
        (looks_up_ids, '[{"id": "a"}]', "id_mismatch"),
        (trusts_ids, '[{"id": "z"}]', "id_mismatch"),
        (slips_after_reading_a_fence, FENCED, "exception"),
        (misuses_own_dict, '{"rating": 1}', "exception"),
        (misuses_own_list, "[1, 2, 3]", "exception"),
        (zips_own_lists, "[1, 2, 3]", "exception"),
        (lambda text: os.environ["NO_SUCH_VARIABLE"], FENCED, "exception"),
        (lambda text: Verdict(score="oops"), FENCED, "exception"),
        (lambda text: Verdict(), FENCED, "exception"),
        (lambda text: len(None), '{"score": null}', "exception"),
        (lambda text: json.loads("{bad"), FENCED, "exception"),
    ],
)
def test_the_wire_and_the_exception_name_the_cause(app, text, cause):
    assert run(app, text).cause == cause


def test_a_schema_failure_keeps_the_reply_and_the_fields():
    diagnosis = run(reads_score, '{"rating": 1}')
    assert (diagnosis.text, diagnosis.call) == ('{"rating": 1}', 0)
    assert diagnosis.reason == "fields present: rating; expected: score"


def test_a_reply_that_keeps_its_schema_is_not_blamed_for_a_typo():
    assert run(reads_score, '{"id": 1}', reply_schema=LOOKUP).cause == "exception"


@pytest.mark.parametrize("app", [json.loads, parse, Verdict.model_validate_json])
def test_the_wire_refines_a_parse_failure(app):
    assert run(app, '{"sco', finish="length").cause == "truncated"
    assert run(app, "", finish="refusal").cause == "refusal"
    assert run(app, "", [failed("credits")]).cause == "credits"


def test_broken_tool_arguments():
    assert run(json.loads, '{"a', [chat(tool_calls=[ToolCall("f", '{"a')])]).cause == "not_json"


@pytest.mark.parametrize("calls", [[], [chat('{"a": "word"}')]])
def test_piped_text_is_judged_by_the_exceptions_copy(calls):
    text = '{"a": "wo\x1b[2D\x1b[K\nword"}'
    diagnosis = run(json.loads, text, calls)
    assert (diagnosis.cause, diagnosis.text) == ("control_bytes", text)


def test_files_and_tools_are_not_models(tmp_path):
    path = tmp_path / "a.json"
    path.write_text('{"a": 1')
    assert run(lambda _: json.loads(path.read_text()), "", []).cause == "exception"
    with path.open() as file:
        assert run(json.load, file, []).cause == "exception"
    assert run(json.loads, '{"a": 1', [http('{"a": 1')]).cause == "exception"
    assert run(json.loads, "", [chat(FENCED), http("")]).cause == "exception"


def test_an_outage_explains_an_error_only_while_it_is_unanswered():
    assert diagnose([failed("rate_limit")], RuntimeError("gave up")).cause == "rate_limit"
    diagnosis = diagnose([failed("rate_limit"), chat("ok")], RuntimeError("bug"))
    assert (diagnosis.cause, diagnosis.reason) == ("exception", "RuntimeError: bug")
    assert [finding.name for finding in diagnosis.findings] == ["rate_limit"]


def test_a_cancelled_call_is_blamed_only_for_a_timeout():
    calls = [failed("timeout", ending="cancelled")]
    assert diagnose(calls, RuntimeError("bug")).cause == "exception"
    assert diagnose(calls, TimeoutError()).cause == "timeout"


def test_unscored_keeps_its_own_cause():
    assert diagnose([failed("auth")], Unscored("refusal", "it said no")).cause == "refusal"


def test_a_cycle_of_causes_ends():
    first, second = RuntimeError("a"), RuntimeError("b")
    first.__cause__, second.__cause__ = second, first
    assert diagnose([], first).cause == "exception"


def test_errors_of_sdks_and_frameworks():
    from langchain_core.exceptions import OutputParserException
    from openai import ContentFilterFinishReasonError
    from pydantic_ai.exceptions import IncompleteToolCall

    assert diagnose([chat(finish="refusal")], ContentFilterFinishReasonError()).cause == "refusal"
    assert diagnose([chat("So", finish="length")], IncompleteToolCall("cut")).cause == "truncated"
    assert (
        diagnose([chat("Maybe")], OutputParserException("no", llm_output="Maybe")).cause == "invalid_fields"
    )
