"""A failed parse decides the status, caught or not, unless the app then read the reply or repaired it."""

import ast
import contextlib
import json
import logging
import re
import sys

import pytest
import yaml
from pydantic import BaseModel, Field, TypeAdapter, ValidationError

import harness
from tests.support.in_process import record_sample
from tests.support.provider import completion

FENCED = '```json\n{"score": 7}\n```'
FENCED_ZERO = '```json\n{"score": 0}\n```'  # the same as the apps' default
FRENCH = "Désolé, je ne peux pas répondre à cette demande."


SCORE = re.compile(r"score: (\d+)", re.I)


class Verdict(BaseModel):
    score: int = Field(le=8)


def or_else(read, fallback=lambda text: 0):
    def reader(text):
        try:
            return read(text)
        except (ValueError, KeyError):
            return fallback(text)

    return reader


def loads(text):
    return json.loads(text)["score"]


def by_regex(text):
    return int(found[1]) if (found := re.search(r'score"?: (\d+)', text, re.I)) else 0


def reports_the_error(text):
    try:
        return {"score": Verdict.model_validate_json(text).score}
    except ValidationError as error:
        return {"score": 0, "error": str(error), "raw": text[:30]}


def unfenced(text):
    return text.removeprefix("```json").removesuffix("```")


def state(sample):
    return sample.diagnosis.cause, sorted({finding.name for finding in sample.findings})


@pytest.mark.parametrize(
    ("reply", "read", "cause"),
    [
        (FENCED, or_else(loads), "code_fence"),
        (FENCED_ZERO, or_else(loads), "code_fence"),
        ('Sure! {"score": 7} Anything else?', or_else(loads), "surrounding_text"),
        ('{"score": 7}\nAnything else?', or_else(loads, or_else(loads)), "surrounding_text"),
        (FRENCH, or_else(loads), "not_json"),
        (FRENCH, or_else(lambda text: loads(text[text.find("{") : text.rfind("}") + 1])), "not_json"),
        (FRENCH, or_else(loads, by_regex), "not_json"),
        (FRENCH, or_else(harness.parse), "not_json"),
        (FRENCH, reports_the_error, "not_json"),
        (FENCED, reports_the_error, "code_fence"),
        (FENCED, or_else(loads, lambda text: text), "code_fence"),
        (FENCED, or_else(loads, lambda text: {"score": 0, "error": f"bad: {text!r}"}), "code_fence"),
        (FENCED, or_else(loads, lambda text: logging.exception("bad: %s", text)), "code_fence"),
        (FENCED, or_else(loads, lambda text: bool(SCORE.search("Score: 3")) and 0), "code_fence"),
        (FENCED, or_else(loads, lambda text: re.search(r"\{.*\}", text) and 0), "code_fence"),
        ("Sorry", or_else(loads, lambda text: {"score": 0, "raw": text}), "not_json"),
        ('"score": 7}', or_else(lambda text: loads(text[1:])), "not_json"),
        (FENCED, or_else(lambda text: loads(text.strip("`"))), "code_fence"),
        (FENCED, or_else(lambda text: loads(text.encode())), "code_fence"),
        (FENCED, or_else(loads, lambda _: json.loads("{}")), "code_fence"),
        (FENCED, or_else(TypeAdapter(dict).validate_json), "code_fence"),
        ('{"score": 7', or_else(loads), "not_json"),
        ('{"rating": 7}', reports_the_error, "invalid_fields"),
        ('{"rating": 7}', or_else(lambda text: Verdict(**json.loads(text))), "invalid_fields"),
        ('{"score": 9}', or_else(lambda text: Verdict.model_validate(json.loads(text))), "invalid_fields"),
        ('{"why": "It\'s fine"}', or_else(lambda text: loads(text.replace("'", '"'))), "exception"),
    ],
)
def test_a_reply_that_was_never_read_unscores_the_case(tmp_path, ask, replies, reply, read, cause):
    replies(reply)
    sample = record_sample(tmp_path, lambda case: read(ask()))
    assert state(sample) == (cause, [cause])
    assert sample.diagnosis.text == reply


@pytest.mark.parametrize(
    ("reply", "fallback", "findings"),
    [
        (FENCED_ZERO, lambda text: loads(unfenced(text)), ["code_fence"]),
        (FENCED_ZERO, lambda text: Verdict.model_validate_json(unfenced(text)), ["code_fence"]),
        (FENCED_ZERO, harness.parse, ["code_fence"]),
        (FENCED_ZERO, by_regex, ["code_fence"]),
        (FENCED_ZERO, lambda text: yaml.safe_load(unfenced(text)), ["code_fence"]),
        ('{"score": 7} Bye.', json.JSONDecoder().raw_decode, ["surrounding_text"]),
        ("{'score': 7}", ast.literal_eval, []),
        ("Score: 0", by_regex, []),
        ("The answer is Paris.", str.strip, []),
        ("Bug.", lambda text: {"label": text.strip(".").lower()}, []),
        ("Score: 7", lambda text: {"score": int(text.split(":")[1]), "sure": False}, []),
        ("Score: 2", lambda text: int(SCORE.search(text.lower())[1]) >= 5, []),
    ],
)
def test_a_reply_that_was_then_read_another_way_is_scored(
    tmp_path, provider, ask, replies, reply, fallback, findings
):
    replies(reply)
    sample = record_sample(tmp_path, lambda case: or_else(loads, fallback)(ask()))
    assert state(sample) == (None, findings)
    assert len(provider.heard) == len(sample.app.entries) == 1


def test_a_value_that_was_read_into_the_next_request_counts(tmp_path, provider, ask, replies):
    replies(FENCED, "Fine.")
    sample = record_sample(tmp_path, lambda case: ask(f"Explain {or_else(loads, by_regex)(ask())}."))
    assert state(sample) == (None, ["code_fence"])
    assert len(provider.heard) == 2


@pytest.mark.parametrize(("reply", "cause"), [('{"score": 7,', None), (FRENCH, "not_json")])
def test_a_mender_that_tries_json_first_reads_what_it_can(tmp_path, ask, replies, reply, cause):
    json_repair = pytest.importorskip("json_repair")
    replies(reply)
    assert record_sample(tmp_path, lambda case: json_repair.loads(ask()) or 0).diagnosis.cause == cause


def test_watching_runs_the_app_once_and_leaves_no_profiler(tmp_path, ask, replies):
    replies(FENCED)
    seen = []
    record_sample(tmp_path, lambda case: or_else(loads, seen.append)(ask()))
    assert (seen, sys.getprofile()) == ([FENCED], None)


def test_a_reply_that_a_regex_read_does_not_clear_one_that_it_missed(tmp_path, ask, replies):
    replies("Score: 7", FRENCH)
    sample = record_sample(tmp_path, lambda case: [or_else(loads, by_regex)(ask(text)) for text in "ab"])
    assert (sample.diagnosis.cause, sample.diagnosis.call) == ("not_json", 1)


def test_another_model_that_takes_the_same_data_has_read_it(tmp_path, ask, replies):
    class Rating(BaseModel):
        rating: int

    replies('{"rating": 7}')
    read = or_else(Verdict.model_validate, Rating.model_validate)
    assert record_sample(tmp_path, lambda case: read(json.loads(ask()))).diagnosis.cause is None


@pytest.mark.parametrize("read", [Verdict.model_validate_json, lambda text: Verdict(**json.loads(text))])
def test_tool_arguments_that_fail_validation_unscore_the_case(tmp_path, ask, replies, read):
    tool = {"id": "1", "type": "function", "function": {"name": "Verdict", "arguments": '{"rating":7}'}}
    replies(completion(None, finish="tool_calls", tool_calls=[tool]))

    def app(case):
        return or_else(read)(ask(whole=True)[0]["message"]["tool_calls"][0]["function"]["arguments"])

    assert record_sample(tmp_path, app).diagnosis.cause == "invalid_fields"


def test_a_conversation_that_goes_on_in_prose_repairs_nothing(tmp_path, ask, replies):
    replies(FRENCH, "Dear customer.")

    def app(case):
        text = ask("Score it.")
        return or_else(loads)(text), ask(turns("Score it.", text, "Now write a mail."))

    assert record_sample(tmp_path, app).diagnosis.cause == "not_json"


def test_a_failure_on_other_text_is_not_the_replys(tmp_path, ask, replies):
    replies("bug")

    def app(case):
        label = ask()
        with contextlib.suppress(ValueError):
            json.loads("debug = true")
        with contextlib.suppress(ValueError):
            Verdict(score="high")
        return label == "billing"

    assert state(record_sample(tmp_path, app)) == (None, [])


def test_a_stream_that_is_parsed_as_it_grows_is_scored(tmp_path, ask, replies):
    replies('{"score": 7, "why": "It is clear."}')

    def app(case):
        text = ask()
        return [or_else(loads)(text[:end]) for end in range(len(text) + 1)][-1]

    assert state(record_sample(tmp_path, app)) == (None, [])


def test_one_unread_reply_among_many_unscores_the_case(tmp_path, ask, replies):
    replies('{"score": 7}', FENCED, '{"score": 7}')

    def app(case):
        return [or_else(loads)(text) for text in [ask(f"Score ticket {n}.") for n in range(3)]]

    diagnosis = record_sample(tmp_path, app).diagnosis
    assert (diagnosis.cause, diagnosis.call) == ("code_fence", 1)


def turns(*texts):
    return [{"role": ("user", "assistant")[n % 2], "content": text} for n, text in enumerate(texts)]


@pytest.mark.parametrize(
    "again",
    [
        lambda text: "Score this ticket.",
        lambda text: turns("Score this ticket.", text, "That is invalid. Mend it."),
        lambda text: f"Mend this: {text}",
        lambda text: "Score this ticket. Only JSON this time.",
    ],
)
@pytest.mark.parametrize(("second", "cause"), [('{"score": 7}', None), ('{"score": 7,,}', "not_json")])
def test_a_retry_or_a_repair_turn_decides(tmp_path, ask, replies, again, second, cause):
    replies('{"score": 7, "why', second)
    read = or_else(loads, lambda text: or_else(loads)(ask(again(text))))
    assert state(record_sample(tmp_path, lambda case: read(ask()))) == (cause, ["not_json"])


def test_the_cases_next_message_is_no_repair(tmp_path, ask, replies):
    replies(FENCED, '{"score": 3}')

    def app(case):
        first = ask(case.input[0])
        return [or_else(loads)(first), loads(ask(turns(case.input[0], first, case.input[1])))]

    assert record_sample(tmp_path, app, input=["It is late.", "It broke."]).diagnosis.cause == "code_fence"


def test_another_task_on_the_same_text_is_no_retry(tmp_path, ask, replies):
    replies(FENCED, '{"language": "en"}')

    def app(case):
        score = or_else(loads)(ask([{"role": "system", "content": "Score it."}, *turns(case.input)]))
        return score, json.loads(ask([{"role": "system", "content": "Which language?"}, *turns(case.input)]))

    assert record_sample(tmp_path, app).diagnosis.cause == "code_fence"


def test_a_bot_that_talks_until_it_has_json_is_scored(tmp_path, ask, replies):
    replies("Which order do you mean?", '{"score": 3}')

    def app(case):
        return or_else(loads, lambda text: loads(ask(turns("Hello", text, case.input))))(ask("Hello"))

    assert state(record_sample(tmp_path, app)) == (None, ["not_json"])


@pytest.mark.parametrize(("read", "cause"), [(0, None), (1, "truncated")])
def test_of_two_choices_the_one_that_the_app_reads_decides(tmp_path, ask, replies, read, cause):
    reply = completion('{"score": 7}')
    reply.body["choices"].append({"index": 1, "message": {"content": '{"sco'}, "finish_reason": "length"})
    replies(reply)
    sample = record_sample(
        tmp_path, lambda _: or_else(loads)(ask(n=2, whole=True)[read]["message"]["content"])
    )
    assert state(sample) == (cause, ["truncated"])


@pytest.mark.parametrize(
    ("reply", "cause"),
    [(completion("", finish="length"), "truncated"), (completion(None, finish="content_filter"), "refusal")],
)
def test_a_fallback_for_a_reply_with_nothing_in_it_is_unscored(tmp_path, ask, replies, reply, cause):
    replies(reply)
    assert record_sample(tmp_path, lambda case: ask() or "other").diagnosis.cause == cause


def test_a_ticket_that_asks_for_json_does_not_unscore_a_plain_answer(tmp_path, ask, replies):
    replies("bug")
    assert state(record_sample(tmp_path, lambda case: ask("Please return JSON"))) == (None, [])


def test_score_degraded_keeps_the_finding(tmp_path, ask, replies):
    replies(FRENCH)
    sample = record_sample(tmp_path, lambda case: or_else(loads)(ask()), score_degraded=True)
    assert state(sample) == (None, ["not_json"])


@pytest.mark.parametrize(("fallback", "score"), [(lambda text: 0, None), (by_regex, 7)])
def test_a_metric_that_swallows_its_judges_verdict_has_no_score(tmp_path, ask, replies, fallback, score):
    replies(FENCED)

    def judge(case, output):
        return or_else(loads, fallback)(ask())

    assert record_sample(tmp_path, lambda case: 1, metrics=[judge]).scores == {"judge": score}


def test_a_model_with_a_local_forward_reference_still_works_while_watched(tmp_path):
    def app(case):
        class Outer(BaseModel):
            inner: "Inner"

        class Inner(BaseModel):
            score: int

        return Outer(inner={"score": "7"}).inner.score

    assert record_sample(tmp_path, app).output == 7
