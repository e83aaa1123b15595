"""A failed parse decides the status, caught or not, unless the app then read the reply or repaired it."""

import ast
import contextlib
import json
import logging
import re
import tomllib
from typing import Literal

import json_repair
import pytest
import yaml
from pydantic import BaseModel, Field, RootModel, TypeAdapter, ValidationError

import harness
from harness.suites.reply_check import DECLARE_REPLY
from tests.support.in_process import record_sample, running
from tests.support.provider import completion

FENCED = '```json\n{"score": 7}\n```'
FENCED_ZERO = '```json\n{"score": 0}\n```'  # the same as the apps' default
FRENCH = "Désolé, je ne peux pas répondre à cette demande."
SORRY = "I'm sorry, I can't rate this ticket out of 5."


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
        (SORRY, or_else(loads, lambda text: re.search("sorry", text) and 0.0), "not_json"),
        (SORRY, or_else(loads, lambda text: 5), "not_json"),
        (SORRY, or_else(loads, lambda text: ast.literal_eval(text[-2])), "not_json"),
        (SORRY, or_else(loads, lambda text: yaml.safe_load(text) and 0), "not_json"),
        (SORRY, or_else(loads, lambda _: yaml.safe_load("default_score: 0")), "not_json"),
        (SORRY, or_else(loads, json_repair.repair_json), "not_json"),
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
        (FENCED_ZERO, lambda text: yaml.safe_load(unfenced(text)), ["code_fence"]),
        ('{"score": 7} Bye.', json.JSONDecoder().raw_decode, ["surrounding_text"]),
        ("{'score': 7}", ast.literal_eval, []),
        ("Here it is: {'score': 7}", lambda text: ast.literal_eval(text[text.find("{") :]), []),
        ("score: 7\nwhy: It is clear.", yaml.safe_load, []),
        ('```json\n["bug"]\n```', lambda text: json.loads(unfenced(text)), ["code_fence"]),
        ('```json\n"bug"\n```', lambda text: json.loads(unfenced(text)), ["code_fence"]),
        ('```json\n["a","é"]\n```', lambda text: harness.parse(text, list[str]), ["code_fence"]),
        ("['bug']", ast.literal_eval, []),
        ("['bug', 'late',]", lambda text: json.loads(text.replace("'", '"').replace(",]", "]")), []),
        ("- bug\n- late", yaml.safe_load, []),
        ("score = 7", tomllib.loads, []),
        ("{'score': 7, 'why': None}", lambda text: loads(json_repair.repair_json(text)), []),
    ],
)
def test_a_reply_that_was_then_read_another_way_is_scored(
    tmp_path, provider, ask, replies, reply, fallback, findings
):
    replies(reply)
    sample = record_sample(tmp_path, lambda case: or_else(loads, fallback)(ask()))
    assert state(sample) == (None, findings)
    assert len(provider.heard) == len(sample.app.entries) == 1


class Result(BaseModel):
    score: int = 0
    raw: str


@pytest.mark.parametrize("reply", [SORRY, '{"score": 7', '```{"score": 7}```'])
@pytest.mark.parametrize(
    "handler",
    [
        TypeAdapter(str).validate_python,
        RootModel[str],
        RootModel[str].model_validate,
        lambda text: TypeAdapter(str | None).validate_python(text.strip("`").lower()),
        lambda text: TypeAdapter(list[str]).validate_python(text.split()),
        lambda text: json.loads(json.dumps(text)),
        lambda text: json.loads(json.dumps([text])),
        lambda text: json.loads(json.dumps({"raw": text})),
        lambda text: harness.parse(json.dumps([text])),
        lambda text: ast.literal_eval(repr((text,))),
        lambda text: yaml.safe_load(yaml.safe_dump([text])),
        lambda text: Result(score=0, raw=text),
    ],
)
def test_a_parser_that_gives_the_text_back_has_not_read_it(tmp_path, ask, replies, reply, handler):
    replies(reply)
    sample = record_sample(tmp_path, lambda case: or_else(loads, handler)(ask()) and 0)
    assert sample.diagnosis.cause in ("not_json", "code_fence", "surrounding_text")


def has_score(case, call):
    assert re.search(r'score"?: \d', call.text, re.I)


@pytest.mark.parametrize(
    ("reply", "fallback", "check", "findings"),
    [
        (FENCED_ZERO, by_regex, has_score, ["code_fence"]),
        ("Score: 0", by_regex, has_score, []),
        ("Score: 0", by_regex, lambda case, call: SCORE.search(call.text), []),
        ("Score: 0", by_regex, lambda case, call: by_regex(call.text), []),
        ("The answer is Paris.", str.strip, str, []),
        ("bug", lambda text: {"label": text}, Literal["bug", "billing"], []),
    ],
)
def test_any_other_way_of_reading_is_declared(tmp_path, ask, replies, reply, fallback, check, findings):
    replies(reply)

    def app(case):
        return or_else(loads, fallback)(ask())

    assert record_sample(tmp_path, app).diagnosis.reason.endswith(DECLARE_REPLY)
    assert state(record_sample(tmp_path, app, reply=check)) == (None, findings)


def searches(case, call):
    return SCORE.search(call.text)


@pytest.mark.parametrize("check", [has_score, searches, lambda case, call: SCORE.findall(call.text)])
def test_a_check_that_finds_nothing_does_not_outrank_the_parse(tmp_path, ask, replies, check):
    replies(SORRY)
    assert record_sample(tmp_path, lambda case: or_else(loads, by_regex)(ask()), reply=check).diagnosis.cause


@pytest.mark.parametrize(
    ("reply", "cause"), [('{"score": 7,,}', None), (completion("", finish="length"), "truncated")]
)
def test_a_check_can_vouch_for_malformed_json_and_not_for_nothing(tmp_path, ask, replies, reply, cause):
    replies(reply)

    def app(case):
        return or_else(loads, by_regex)(ask(response_format={"type": "json_object"}))

    assert (DECLARE_REPLY in record_sample(tmp_path, app).diagnosis.reason) == (cause is None)
    assert record_sample(tmp_path, app, reply=lambda case, call: True).diagnosis.cause == cause


@pytest.mark.parametrize(("reply", "cause"), [('{"score": 7,', None), (FRENCH, "not_json")])
def test_a_mender_that_tries_json_first_reads_what_it_can(tmp_path, ask, replies, reply, cause):
    replies(reply)
    assert record_sample(tmp_path, lambda case: json_repair.loads(ask()) or 0).diagnosis.cause == cause


def test_parsers_are_their_own_except_while_a_case_runs(tmp_path):
    parsers = [json.JSONDecoder.raw_decode, BaseModel.__init__, TypeAdapter.validate_json, yaml.load]

    def codes():
        return [parser.__code__ for parser in parsers]

    before, during = codes(), []
    with running(tmp_path) as run:
        assert codes() == before
        run.samples(lambda case: during.extend(codes()) or 1 / 0)
        assert codes() == before
    assert len(during) == len(before) and set(during).isdisjoint(before)


def test_a_mender_that_is_first_imported_by_the_handler_is_seen(project):
    project.provider.answer = lambda heard: "{'score': 7, 'why': None"
    project.cases("a")
    project.suite("""
        text = ask(case.input)
        try:
            return json.loads(text)
        except ValueError:
            from json_repair import loads
            return loads(text)
    """)
    assert project.record_once().suites[0].card.rows[0].status == "scored"


def test_a_reply_that_a_regex_read_does_not_clear_one_that_it_missed(tmp_path, ask, replies):
    replies("Score: 7", FRENCH)
    read = or_else(loads, by_regex)
    sample = record_sample(tmp_path, lambda case: [read(ask(text)) for text in "ab"], reply=searches)
    assert (sample.diagnosis.cause, sample.diagnosis.call) == ("not_json", 1)


@pytest.mark.parametrize(("field", "cause"), [("positive", None), ("no opinion", "not_json")])
def test_a_field_that_is_no_json_and_is_then_validated_was_read(tmp_path, ask, replies, field, cause):
    replies(f"Sentiment:\n{field}")
    read = or_else(json.loads, or_else(TypeAdapter(Literal["positive", "negative"]).validate_python))
    assert record_sample(tmp_path, lambda case: read(ask().split("\n")[1])).diagnosis.cause == cause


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


@pytest.mark.parametrize("bad", [FENCED, SORRY, ""])
@pytest.mark.parametrize("wording", ["{}", "Customer: {}"])
@pytest.mark.parametrize("following", ["It broke again today.", "1", "no"])
def test_the_cases_next_message_is_no_repair(tmp_path, ask, replies, bad, wording, following):
    replies(bad, '{"score": 3}')

    def app(case):
        first = ask(case.input[0])
        score = or_else(loads)(first)
        history = [case.input[0], first, wording.format(case.input[1])]
        second = ask(turns(*history))
        return [score, loads(second), loads(ask(turns(*history, second, "Are you sure?")))]

    assert record_sample(tmp_path, app, input=["I know it is late.", following]).diagnosis.call == 0


@pytest.mark.parametrize("value", ["en", "1", "line", "value", "JSON"])
@pytest.mark.parametrize("read", [loads, Verdict.model_validate_json])
def test_a_short_value_of_the_input_in_a_quoted_error_is_no_next_message(tmp_path, ask, replies, value, read):
    replies('{"score": seven}', '{"score": 7}')

    def app(case):
        text = ask(case.input["text"])
        try:
            return read(text)
        except ValueError as error:
            return read(ask(turns(case.input["text"], text, f"That failed: {error}. Send JSON.")))

    sample = record_sample(tmp_path, app, input={"text": "It is late.", "option": value})
    assert state(sample) == (None, ["not_json"])


@pytest.mark.parametrize(("said", "cause"), [(["yes"], None), (["yes", "yes"], "code_fence")])
def test_a_message_that_is_sent_again_is_new_only_if_the_case_has_it_twice(
    tmp_path, ask, replies, said, cause
):
    replies(FENCED, '{"score": 7}')
    read = or_else(loads, lambda text: loads(ask(turns("yes", text, "yes"))))
    assert record_sample(tmp_path, lambda case: read(ask("yes")), input=said).diagnosis.cause == cause


def test_nor_is_one_inside_a_word_of_the_apps_own(tmp_path, ask, replies):
    replies('{"score": seven}', '{"score": 7}')
    read = or_else(loads, lambda text: loads(ask(turns("Score this ticket.", text, "Send it again."))))
    assert record_sample(tmp_path, lambda case: read(ask()), input={"language": "en"}).diagnosis.cause is None


def test_another_task_on_the_same_text_is_no_retry(tmp_path, ask, replies):
    replies(FENCED, '{"language": "en"}')

    def app(case):
        score = or_else(loads)(ask([{"role": "system", "content": "Score it."}, *turns(case.input)]))
        return score, json.loads(ask([{"role": "system", "content": "Which language?"}, *turns(case.input)]))

    assert record_sample(tmp_path, app).diagnosis.cause == "code_fence"


def test_a_bot_that_talks_until_it_has_json_says_that_it_reads_prose(tmp_path, ask, replies):
    replies("Which order do you mean?", '{"score": 3}')

    def app(case):
        return or_else(loads, lambda text: loads(ask(turns("Hello", text, case.input))))(ask("Hello"))

    assert record_sample(tmp_path, app).diagnosis.reason.endswith(DECLARE_REPLY)
    assert state(record_sample(tmp_path, app, reply=str)) == (None, [])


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


@pytest.mark.parametrize(
    ("fallback", "score"), [(lambda text: 0, None), (lambda text: loads(unfenced(text)), 7)]
)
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
