import json
import socket
import sys

import pytest

from harness.report.sentry import send
from harness.score.evidence import Evidence, FindingNote
from tests.support import receipts
from tests.support.receipts import call, receipt, row, suite, unscored
from tests.support.sentry import receiving

SECRET = "sk-test-0123456789abcdef"
PROMPT = "Mrs Example of 12 Private Lane asks about her diagnosis"


def scrub(text):
    return text.replace(SECRET, "[redacted]")


def sent(*suites):
    with receiving() as sentry:
        send(receipt(*suites), sentry.dsn, scrub)
    return sentry


def one_case(case, **evidence):
    return sent(suite("triage", [case], evidence={case.id: Evidence(**evidence)}))


def crumbs(event):
    return [(c["category"].removeprefix("harness."), c["message"]) for c in event["breadcrumbs"]["values"]]


def test_a_run_is_one_trace_of_suites_cases_agents_turns_and_tools(capsys):
    sentry = sent(receipts.agent(), receipts.same())
    turn = ("gen_ai.chat", "chat small-1", [])
    tool = ("gen_ai.execute_tool", "execute_tool find_invoice", [])
    ticket = [
        ("gen_ai.invoke_agent", "invoke_agent billing", [turn, tool, turn, tool, turn]),
        ("http.client", "GET crm.example.com", []),
        ("gen_ai.chat", "chat judge-1", []),
    ]
    suites = [
        ("harness.suite", "billing", [("harness.case", "ticket", ticket)]),
        ("harness.suite", "steady", [("harness.case", "a", []), ("harness.case", "b", [])]),
    ]
    assert sentry.tree() == [("harness.run", "harness check", suites)]
    assert len({span["trace_id"] for span in sentry.spans}) == 1
    assert capsys.readouterr().err == ""


def test_a_model_call_has_its_model_and_tokens():
    chats = [span["attributes"] for span in sent(receipts.agent()).spans if span["name"] == "chat small-1"]
    assert [chat["gen_ai.usage.input_tokens"] for chat in chats] == [200, 450, 900]
    expected = {
        "gen_ai.operation.name": "chat",
        "gen_ai.provider.name": "openai",
        "gen_ai.request.model": "small-1",
        "gen_ai.response.finish_reasons": ["tool_calls"],
        "gen_ai.usage.output_tokens": 30,
        "harness.recorded_seconds": 1.5,
        "sentry.release": receipts.COMMIT,
    }
    assert chats[0].items() >= expected.items()


def test_each_span_lies_within_its_parent_though_recorded_latency_is_longer():
    spans = {span["span_id"]: span for span in sent(receipts.agent(), receipts.changed()).spans}
    for span in spans.values():
        parent = spans.get(span.get("parent_span_id"), span)
        assert parent["start_timestamp"] <= span["start_timestamp"] <= span["end_timestamp"]
        assert span["end_timestamp"] <= parent["end_timestamp"]


def test_an_unscored_case_tells_its_story_in_order():
    sentry = sent(receipts.changed())
    (event,) = sentry.events
    assert crumbs(event) == [
        ("provider", "openai small-1: HTTP 200, finish stop"),
        ("reply_length", "32 characters"),
        ("preview", '```json\n{"queue": "billing"}\n```'),
        ("starts_with_fence", "true"),
        ("symptom", "Expecting value: line 1 column 1 (char 0)"),
        ("decision", "unscored: the case is in no numerator and no denominator"),
    ]
    (case,) = [span for span in sentry.spans if span["name"] == "case-9"]
    assert case["status"] == "error"
    assert event["contexts"]["trace"].items() >= {key: case[key] for key in ("trace_id", "span_id")}.items()
    assert event["tags"].items() >= {"suite": "triage", "case": "case-9", "layer": "parser"}.items()


def test_events_group_by_layer_and_cause_and_each_kind_goes_out_early():
    rows = [
        unscored("a", findings=["code_fence"]),
        unscored("b"),
        row("c", findings=["rate_limit", "tool_loop"]),
        row("d", failed=["correct"]),
        row("fine"),
    ]
    assert [(e["tags"]["case"], e["level"], e["fingerprint"]) for e in sent(suite("s", rows)).events] == [
        ("a", "error", ["harness", "parser", "code_fence"]),
        ("c", "warning", ["harness", "provider", "rate_limit"]),
        ("c", "warning", ["harness", "agent", "tool_loop"]),
        ("d", "error", ["harness", "scorer", "metric_error"]),
        ("b", "error", ["harness", "parser", "code_fence"]),
    ]


def test_a_secret_across_the_cut_is_scrubbed_before_it():
    sentry = one_case(unscored("a"), failed_text="x" * 188 + SECRET + "y" * 500, reason=f"bad {SECRET}")
    assert dict(crumbs(sentry.events[0]))["preview"] == "x" * 188 + "[redacted]yy"
    assert "sk-test" not in sentry.text


def test_no_prompt_tool_text_source_or_trace_of_the_machine_is_sent():
    sentry = sent(receipts.agent(), receipts.changed())
    private = [
        "INV-2291",
        "No such invoice",
        "Sort this ticket",
        "charged twice",
        "json.loads",
        "could not find",
    ]
    private += [
        json.dumps(socket.gethostname()),
        json.dumps(sys.argv[0]),
        "server_name",
        "command_args",
        "stacktrace",
    ]
    assert [text for text in private if text in sentry.text] == []
    assert ("symptom", "turn 2 called find_invoice") in crumbs(sentry.events[0])


@pytest.mark.parametrize("known", [{"input": {"ticket": PROMPT}}, {"calls": [call(prompt=PROMPT)]}])
def test_a_reply_or_a_reason_that_quotes_the_prompt_has_the_quotation_withheld(known):
    sentry = one_case(
        unscored("a"), failed_text=f"So:{PROMPT[:40]}!", reason=f"No JSON for:{PROMPT}", **known
    )
    told = dict(crumbs(sentry.events[0]))
    assert (told["preview"], told["symptom"]) == ("So:[withheld]!", "No JSON for:[withheld]")


@pytest.mark.parametrize(("layer", "cause"), [("app", "exception"), ("provider", "bad_request")])
def test_a_message_that_could_hold_anything_is_replaced_by_the_class(layer, cause):
    sentry = one_case(unscored("a", layer, cause, raised="KeyError"), reason=PROMPT, failed_text=PROMPT)
    assert dict(crumbs(sentry.events[0]))["symptom"] == "KeyError"
    assert "Private" not in sentry.text


def test_a_silent_finding_previews_the_reply_that_it_is_about():
    calls = [call(text="```json\n{}\n```"), call(text="a healthy reply")]
    note = FindingNote(name="code_fence", evidence="The JSON is in a code fence.", call=0)
    sentry = one_case(row("a", findings=["code_fence"]), calls=calls, findings=[note])
    told = dict(crumbs(sentry.events[0]))
    assert (told["starts_with_fence"], told["decision"]) == ("true", "scored, with this finding")
    assert "healthy" not in sentry.text


def test_a_run_larger_than_the_sdks_queues_arrives_whole(capsys):
    rows = [unscored(f"c{n}") if n < 150 else row(f"c{n}") for n in range(2500)]
    sentry = sent(suite("large", rows))
    assert (len(sentry.spans), len(sentry.events)) == (2502, 150)
    assert max(header["item_count"] for header, _ in sentry.items("span")) == 1000
    assert capsys.readouterr().err == ""


def test_half_a_surrogate_pair_is_sent():
    assert len(one_case(unscored("a"), failed_text="cut \ud83d").events) == 1


@pytest.mark.parametrize(
    ("behaviour", "said"),
    [
        ({"status": 500}, "22 spans and 1 event not delivered, as it answered HTTP 500"),
        ({"status": 429}, "22 spans and 1 event not delivered, as it answered HTTP 429"),
        ({"hang": True}, "22 spans and 1 event not delivered, as it did not answer in 3 s"),
        (
            {"reply_headers": {"X-Sentry-Rate-Limits": "60:error:organization"}},
            "1 event not delivered, as the project is past its rate limit",
        ),
    ],
)
def test_what_sentry_did_not_take_is_one_line(behaviour, said, capsys):
    with receiving(**behaviour) as sentry:
        send(receipt(receipts.changed()), sentry.dsn, scrub)
    assert capsys.readouterr() == ("", f"harness: Sentry: {said}.\n")


def test_a_dead_sentry_is_one_line(capsys, caplog):
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        send(receipt(), f"http://key@127.0.0.1:{deaf.getsockname()[1]}/1", scrub)
    assert capsys.readouterr().err == "harness: Sentry: 1 span not delivered, as it could not be reached.\n"
    assert caplog.records == []


def test_a_slow_sentry_is_left_and_the_rest_is_counted(monkeypatch, capsys):
    monkeypatch.setattr("harness.report.sentry_client.TIME_LIMIT", 0)
    sent(receipts.changed())
    assert "1 event not delivered, as sending stops after" in capsys.readouterr().err


@pytest.mark.parametrize(
    "dsn", ["", "hunter2", "http://hunter2@/1", "http://hunter2@[/1", "http://hunter2@h:x/1"]
)
def test_a_malformed_dsn_is_one_line_that_does_not_repeat_it(dsn, capsys):
    send(receipt(), dsn, scrub)
    (line,) = capsys.readouterr().err.splitlines()
    assert "HARNESS_SENTRY_DSN" in line
    assert "hunter2" not in line


def test_a_scrubber_that_fails_sends_nothing(capsys):
    with receiving() as sentry:
        send(receipt(receipts.changed()), sentry.dsn, json.loads)
    assert sentry.requests == []
    assert capsys.readouterr().err == "harness: Sentry: nothing was sent (JSONDecodeError).\n"
