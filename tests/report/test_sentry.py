import json
import socket
import sys

import pytest
import sentry_sdk

from harness.models import Finding, ToolCall
from harness.report.sentry import send, sender
from harness.suites.results.evidence import Evidence
from tests.support import receipts
from tests.support.receipts import call, receipt, row, suite, unscored
from tests.support.sentry import LIMITS, receiving

SECRET = "sk-test-0123456789abcdef"
PROMPT = "Mrs Example of 12 Private Lane asks about her diagnosis"


@pytest.fixture(autouse=True)
def sender_in_this_process(request, monkeypatch):
    if "child_process" not in request.fixturenames:
        monkeypatch.setattr(
            "harness.report.sentry._run_sender",
            lambda job: list(sender.deliver(**json.loads(json.dumps(job)))),
        )


@pytest.fixture
def child_process():
    """A test that asks for this starts the sender as a run does."""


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


def test_a_run_is_one_trace_of_suites_cases_agents_turns_and_tools(child_process, capsys):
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
        "gen_ai.response.finish_reasons": '["tool_calls"]',
        "gen_ai.agent.name": "billing",
        "gen_ai.usage.output_tokens": 30,
        "harness.recorded_seconds": 1.5,
        "sentry.release": receipts.COMMIT,
    }
    assert chats[0].items() >= expected.items()


def attributes(sentry, op):
    return [span["attributes"] for span in sentry.spans if span["attributes"]["sentry.op"] == op]


def test_a_chat_span_has_the_replys_model_and_its_cached_tokens():
    cached = call(reply_model="small-1-0613", cache_read_tokens=100, cache_write_tokens=8)
    (chat,) = attributes(one_case(row("a"), calls=[cached]), "gen_ai.chat")
    expected = {
        "gen_ai.request.model": "small-1",
        "gen_ai.response.model": "small-1-0613",
        "gen_ai.usage.input_tokens": 120,
        "gen_ai.usage.cache_read.input_tokens": 100,
        "gen_ai.usage.cache_creation.input_tokens": 8,
        "gen_ai.usage.total_tokens": 150,
    }
    assert chat.items() >= expected.items()
    assert "gen_ai.agent.name" not in chat


@pytest.mark.parametrize("operation", ["chat", "embeddings", "rerank"])
def test_a_call_whose_reply_names_no_model_has_what_sentry_requires(operation):
    bare = call(operation=operation, finish=None, output_tokens=None)
    (span,) = attributes(one_case(row("a"), calls=[bare]), f"gen_ai.{operation}")
    assert {name: value for name, value in span.items() if name.startswith("gen_ai.")} == {
        "gen_ai.operation.name": operation,
        "gen_ai.provider.name": "openai",
        "gen_ai.request.model": "small-1",
        "gen_ai.response.model": "small-1",
        "gen_ai.usage.input_tokens": 120,
        "gen_ai.usage.total_tokens": 120,
    }


def test_an_agent_and_its_tools_have_what_sentry_requires():
    sentry = sent(receipts.agent())
    (agent,), (tool, _) = (attributes(sentry, f"gen_ai.{op}") for op in ("invoke_agent", "execute_tool"))
    names = ["gen_ai.operation.name", "gen_ai.agent.name"]
    assert [agent[name] for name in (*names, "gen_ai.provider.name")] == ["invoke_agent", "billing", "openai"]
    assert [tool[name] for name in (*names, "gen_ai.tool.name")] == [
        "execute_tool",
        "billing",
        "find_invoice",
    ]


def test_every_span_and_event_names_the_sdk():
    sentry = sent(receipts.changed())
    named = {tuple(s["attributes"][f"sentry.sdk.{key}"] for key in ("name", "version")) for s in sentry.spans}
    assert named == {("sentry.python", sentry_sdk.VERSION)}
    assert sentry.events[0]["sdk"] == {"name": "sentry.python", "version": sentry_sdk.VERSION}


def test_each_attribute_states_its_type():
    _, batch = next(sent().items("span"))
    typed = batch["items"][0]["attributes"]
    types = [typed[f"harness.{name}"]["type"] for name in ("run", "dirty", "exit_code", "paid_usd")]
    assert types == ["string", "boolean", "integer", "double"]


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


def test_no_prompt_tool_text_source_or_trace_of_the_machine_is_sent(child_process):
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
    note = Finding(name="code_fence", evidence="The JSON is in a code fence.", call=0)
    sentry = one_case(row("a", findings=["code_fence"]), calls=calls, findings=[note])
    told = dict(crumbs(sentry.events[0]))
    assert (told["starts_with_fence"], told["decision"]) == ("true", "scored, with this finding")
    assert "healthy" not in sentry.text


def test_a_quotation_of_a_tools_result_is_withheld():
    asked = call(tools=[ToolCall(name="look_up", result=f"1.\n{PROMPT}")])
    sentry = one_case(unscored("a"), calls=[asked], failed_text=f"So:1.\n{PROMPT}")
    assert dict(crumbs(sentry.events[0]))["preview"] == "So:[withheld]"


@pytest.mark.parametrize("name", ["count_mismatch", "shifted"])
def test_a_batch_finding_quotes_neither_its_evidence_nor_the_reply(name):
    note = Finding(name=name, evidence='item 2 is "Private Lane", and its answer is not', call=0)
    sentry = one_case(row("a", findings=[name]), calls=[call(text='["Private Lane"]')], findings=[note])
    assert [event["message"] for event in sentry.events] == [f"schema: {name}"]
    assert "Private" not in sentry.text


def test_a_case_unscored_by_a_miscount_does_not_quote_its_items():
    case = unscored("a", "schema", "count_mismatch", raised="IndexError")
    sentry = one_case(case, reason='no answer for "Private Lane"', failed_text='["Private Lane"]')
    assert dict(crumbs(sentry.events[0]))["symptom"] == "IndexError"
    assert "Private" not in sentry.text


def unknown_outage(layer, cause):
    said = {"text": "Private body", "raw": "Private body", "error": "Private error"}
    route = {"provider": None, "operation": None, "model": None, "url": "https://ai.example.com/Private"}
    return call(status=429, layer=layer, cause=cause, **route, **said)


@pytest.mark.parametrize("index", [0, None])
@pytest.mark.parametrize(("layer", "cause"), [("provider", "rate_limit"), ("transport", "cut_stream")])
def test_an_outage_on_an_unknown_route_sends_neither_its_text_nor_its_path(layer, cause, index):
    rows = [unscored("a", layer, cause, raised="HTTPError"), row("b", findings=[cause])]
    evidence = Evidence(
        calls=[unknown_outage(layer, cause)],
        reason="Private error",
        failed_text="Private body",
        failed_call=index,
        findings=[Finding(name=cause, evidence="Private error", call=index)],
    )
    sentry = sent(suite("s", rows, evidence={"a": evidence, "b": evidence}))
    assert [dict(crumbs(event)).get("symptom") for event in sentry.events] == ["HTTPError", None]
    assert "Private" not in sentry.text


def test_an_outage_on_an_unknown_route_names_its_host_and_cause():
    outage = unknown_outage("provider", "rate_limit")
    sentry = one_case(unscored("a", "provider", "rate_limit"), calls=[outage], failed_call=0)
    assert crumbs(sentry.events[0])[0] == ("provider", "POST ai.example.com: HTTP 429")
    span = sentry.spans[-1]
    assert (span["name"], span["status"]) == ("POST ai.example.com", "error")
    assert span["attributes"]["harness.cause"] == "rate_limit"


def large():
    return suite("large", [unscored(f"c{n}") if n < 150 else row(f"c{n}") for n in range(2500)])


@pytest.mark.parametrize(
    ("behaviour", "arrived", "asked", "missing"),
    [
        ({"limited": "span"}, (0, 150), 151, "2,502 spans"),
        ({"limited": "event"}, (2502, 0), 4, "150 events"),
        ({"reply_headers": {"X-Sentry-Rate-Limits": LIMITS["span"]}}, (1000, 150), 151, "1,502 spans"),
        ({"reply_headers": {"X-Sentry-Rate-Limits": LIMITS["event"]}}, (2502, 0), 3, "150 events"),
    ],
)
def test_a_rate_limit_holds_back_only_its_own_kind(behaviour, arrived, asked, missing, capsys):
    with receiving(**behaviour) as sentry:
        send(receipt(large()), sentry.dsn, scrub)
    assert (len(sentry.spans), len(sentry.events)) == arrived
    assert sentry.asked == asked
    said = f"harness: Sentry: {missing} not delivered, as the project is past its rate limit.\n"
    assert capsys.readouterr().err == said


def test_a_run_larger_than_the_sdks_queues_arrives_whole(capsys):
    sentry = sent(large())
    assert (len(sentry.spans), len(sentry.events)) == (2502, 150)
    assert max(header["item_count"] for header, _ in sentry.items("span")) == 1000
    assert capsys.readouterr().err == ""


def test_half_a_surrogate_pair_is_sent(child_process):
    assert len(one_case(unscored("a"), failed_text="cut \ud83d").events) == 1


@pytest.mark.parametrize(
    ("behaviour", "said"),
    [
        ({"status": 500}, "22 spans and 1 event not delivered, as it answered HTTP 500"),
        ({"status": 429}, "22 spans and 1 event not delivered, as the project is past its rate limit"),
    ],
)
def test_what_sentry_did_not_take_is_one_line(behaviour, said, capsys):
    with receiving(**behaviour) as sentry:
        send(receipt(receipts.changed()), sentry.dsn, scrub)
    assert capsys.readouterr() == ("", f"harness: Sentry: {said}.\n")
    assert sentry.asked <= 1


def test_a_dead_sentry_is_one_line(child_process, capsys, caplog):
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        send(receipt(), f"http://key@127.0.0.1:{deaf.getsockname()[1]}/1", scrub)
    assert capsys.readouterr().err == "harness: Sentry: 1 span not delivered, as it could not be reached.\n"
    assert caplog.records == []


@pytest.mark.parametrize(
    ("limit", "why"),
    [("PATIENCE", "it did not answer in 0.2 s"), ("TIME_LIMIT", "sending stops after 0.2 s")],
)
def test_a_slow_sentry_is_left_and_the_rest_is_counted(child_process, monkeypatch, capsys, limit, why):
    monkeypatch.setattr(f"harness.report.sentry.{limit}", 0.2)
    with receiving(hang=True) as sentry:
        send(receipt(receipts.changed()), sentry.dsn, scrub)
    assert capsys.readouterr() == ("", f"harness: Sentry: 22 spans and 1 event not delivered, as {why}.\n")


def test_a_sender_that_crashes_is_one_line(child_process, monkeypatch, capfd):
    monkeypatch.setattr("harness.report.sentry._START", "raise RuntimeError")
    sent()
    said = "harness: Sentry: 1 span not delivered, as the process that sends them failed.\n"
    assert capfd.readouterr() == ("", said)


def test_a_malformed_proxy_is_not_blamed_on_the_dsn(monkeypatch, capsys):
    monkeypatch.setenv("http_proxy", "ftp://127.0.0.1")
    monkeypatch.setenv("no_proxy", "")
    sent()
    assert "as the proxy's address is not valid" in capsys.readouterr().err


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
