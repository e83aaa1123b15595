"""A masked span has a recorded value and a present one, and replies get the present one."""

import itertools
import json
import uuid

import httpx
import pytest

from harness.errors import CallRefused
from tests.support.in_process import hooks_in_place
from tests.support.provider import Reply, events, stream

UUID = r"[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}"
DATE = r"\d{4}-\d\d-\d\d"
A, B, C, D = (str(uuid.UUID(letter * 32)) for letter in "abcd")
client = httpx.Client(verify=False)


class Desk:
    """Runs a function as a case, against a model and a tool that repeat what they are sent."""

    def __init__(self, root, provider):
        self.root, self.provider = root, provider
        provider.answer = lambda heard: heard.prompt if "chat" in heard.path else Reply(heard.json)

    def ask(self, text):
        body = {"model": "gpt-4o-mini", "messages": [{"role": "user", "content": text}]}
        reply = client.post(f"{self.provider.url}/v1/chat/completions", json=body)
        return reply.json()["choices"][0]["message"]["content"]

    def tool(self, **fields):
        return client.post(f"{self.provider.url}/tool", json=fields).json()

    def run(self, app, *masks, live=False):
        with hooks_in_place(self.root, live=live) as run:
            run.recorder.cassettes.use_masks({"demo": list(masks)})
            with run.case():
                self.scope = run.scope
                return app()

    def record(self, app, *masks):
        return self.run(app, *masks, live=True)


@pytest.fixture
def desk(tmp_path, provider):
    return Desk(tmp_path, provider)


@pytest.mark.parametrize("recorded_under", [[UUID], []], ids=["masked then", "masked since"])
def test_an_id_that_one_tool_mints_reaches_the_next(desk, recorded_under):
    def agent():
        tickets = {str(uuid.uuid4()): "open"}
        wanted = desk.ask(f"Made {next(iter(tickets))}").removeprefix("Made ")
        return desk.ask(tickets.get(wanted, "no such ticket"))

    desk.record(agent, *recorded_under)
    assert desk.run(agent, UUID) == "open"


def test_an_id_is_put_into_a_stream_that_splits_it(desk):
    desk.provider.answer = lambda heard: stream(events(*heard.prompt))

    def listen(ticket):
        body = {"model": "m", "stream": True, "messages": [{"role": "user", "content": ticket}]}
        lines = client.post(f"{desk.provider.url}/v1/chat/completions", json=body).text.split("\n\n")
        return "".join(json.loads(line[6:])["choices"][0]["delta"]["content"] for line in lines[:-3])

    desk.record(lambda: listen(A), UUID)
    assert desk.run(lambda: listen(B), UUID) == B


def test_an_id_stays_bound_where_the_mask_does_not_match(desk):
    def agent(ticket):
        desk.ask(f"Ticket: {ticket}")
        return desk.tool(close=ticket)

    desk.record(lambda: agent(A), f"(?<=Ticket: ){UUID}")
    assert desk.run(lambda: agent(B), f"(?<=Ticket: ){UUID}") == {"close": B}


def test_a_mask_may_take_in_the_words_around_an_id(desk):
    desk.provider.answer = lambda heard: f"Closing {A}."
    desk.record(lambda: desk.ask(f"the ticket {A}"), f"the ticket {UUID}")
    assert desk.run(lambda: desk.ask(f"the ticket {B}"), f"the ticket {UUID}") == f"Closing {B}."


def test_an_id_may_be_a_number_in_json(desk):
    desk.record(lambda: desk.tool(order=482913, part=0.482913), r"^\d{6}$")
    assert desk.run(lambda: desk.tool(order=771204, part=0.482913), r"^\d{6}$") == {
        "order": 771204,
        "part": 0.482913,
    }


@pytest.mark.parametrize(
    ("then", "now"), [("7", "9"), ("Mon", "Tue"), ("0.72s", "0.81s"), ("finish_reason", "visitor")]
)
def test_a_short_or_common_value_rewrites_nothing(desk, then, now):
    mask = r"(?<=It is )\S+"
    desk.record(lambda: desk.ask(f"It is {then}"), mask)
    assert desk.run(lambda: desk.ask(f"It is {now}"), mask) == f"It is {then}"


def test_a_date_is_mapped_in_a_reply_and_in_the_history_that_repeats_it(desk):
    def agent(today):
        desk.tool(history=(said := desk.ask(f"Today is {today}")))
        return said

    desk.provider.answer = lambda heard: "Read 2026-01-01.log"
    desk.record(lambda: agent("2026-01-01"), f"(?<=Today is ){DATE}")
    assert desk.run(lambda: agent("2026-02-02"), f"(?<=Today is ){DATE}") == "Read 2026-02-02.log"


@pytest.mark.parametrize(
    ("prompt", "reply"),
    [
        ("Today is @. Paid on 2026-01-01.", "It was paid on 2026-01-01."),
        ("Today is @.", "2026-01-01 to 2026-02-02"),
    ],
    ids=["the request has it twice", "the reply has both"],
)
def test_a_date_that_may_mean_something_else_is_left_alone(desk, prompt, reply):
    desk.provider.answer = lambda heard: reply
    desk.record(lambda: desk.ask(prompt.replace("@", "2026-01-01")), DATE)
    assert desk.run(lambda: desk.ask(prompt.replace("@", "2026-02-02")), DATE) == reply


@pytest.mark.parametrize("mask", [r"took \d+ms", r"(?<=took )\d+"])
def test_durations_may_be_the_same_by_chance(desk, mask):
    desk.record(lambda: desk.ask("took 120ms, took 120ms"), mask)
    assert desk.run(lambda: desk.ask("took 130ms, took 140ms"), mask) == "took 120ms, took 120ms"


@pytest.mark.parametrize(
    ("then", "now"),
    [
        ([f"{A} to {B}"], [f"{C} to {C}"]),
        ([f"{A} to {A}"], [f"{C} to {D}"]),
        ([f"{A} to {B}"], [f"{B} to {A}"]),
        ([f"{A}, {B}: close {A}"], [f"{C}, {D}: close {D}"]),
        ([f"{A}, {B}", f"close {A}"], [f"{C}, {D}", f"close {D}"]),
        ([f"open {A}", f"close {B}"], [f"open {C}", f"close {C}"]),
    ],
    ids=["merged", "split", "traded", "swapped", "swapped later", "merged later"],
)
@pytest.mark.parametrize("recorded_under", [[UUID], []], ids=["masked then", "masked since"])
def test_ids_in_other_roles_are_a_miss(desk, then, now, recorded_under):
    desk.record(lambda: [*map(desk.ask, then)], *recorded_under)
    with pytest.raises(CallRefused, match="other ids in its masked places"):
        desk.run(lambda: [*map(desk.ask, now)], UUID)


def test_record_asks_again_for_ids_in_other_roles(desk):
    desk.record(lambda: desk.ask(f"{A} to {B}"), UUID)
    desk.record(lambda: desk.ask(f"{C} to {C}"), UUID)
    assert desk.run(lambda: desk.ask(f"{D} to {D}"), UUID) == f"{D} to {D}"


def test_counted_ids_may_overlap_the_recorded_ones(desk):
    def agent(first):
        return [desk.ask(f"T-{first}"), desk.ask(f"T-{first} and T-{first + 1}")]

    desk.record(lambda: agent(2), r"T-\d+")
    assert desk.run(lambda: agent(1), r"T-\d+") == ["T-1", "T-1 and T-2"]
    assert desk.run(lambda: agent(3), r"T-\d+") == ["T-3", "T-3 and T-4"]


def test_like_requests_in_another_order_get_their_own_replies(desk):
    numbers = itertools.count()
    desk.provider.answer = lambda heard: f"reply {next(numbers)}"
    desk.record(lambda: [*map(desk.ask, [f"{A}, {B}", A, B])], UUID)
    assert desk.run(lambda: [*map(desk.ask, [f"{C}, {D}", D, C])], UUID) == ["reply 0", "reply 2", "reply 1"]


def test_a_new_prompt_is_recorded_beside_effects_that_hold_an_older_id(desk):
    def agent(prompt, ticket):
        return desk.ask(f"{prompt} {ticket}"), desk.tool(close=ticket), desk.ask(f"{prompt} done: {ticket}")

    desk.record(lambda: agent("Old", A), UUID)
    desk.record(lambda: agent("New", B), UUID)
    assert desk.run(lambda: agent("New", C), UUID) == (f"New {C}", {"close": C}, f"New done: {C}")
    assert len(desk.provider.heard) == 5


def test_a_take_that_kept_no_values_serves_as_it_did(desk):
    desk.record(lambda: desk.ask(A), UUID)
    [path] = desk.root.glob("cassettes/demo/*.json")
    recording = json.loads(path.read_text())
    del recording["takes"][0]["masked"]
    path.write_text(json.dumps(recording))
    assert desk.run(lambda: desk.ask(B), UUID) == A


def test_a_suites_mask_is_no_other_suites(tmp_path):
    with hooks_in_place(tmp_path) as run:
        cassettes = run.recorder.cassettes
        cassettes.use_masks({"demo": [UUID]})
        assert cassettes.store("demo").keying.rules != cassettes.store("other").keying.rules == ""


def test_a_date_that_a_request_holds_unmasked_is_left_alone(desk):
    def agent(today):
        return desk.ask(f"Today is {today}. It was issued on 2026-01-01. When?")

    desk.provider.answer = lambda heard: "2026-01-01"
    desk.record(lambda: agent("2026-01-01"), f"(?<=Today is ){DATE}")
    assert desk.run(lambda: agent("2026-02-02"), f"(?<=Today is ){DATE}") == "2026-01-01"


TICKET = r"(?<=ticket )\d+"


def test_a_short_number_is_bound_in_the_answer_and_not_in_the_replys_own_fields(desk):
    def agent(ticket):
        body = {"model": "m", "messages": [{"role": "user", "content": f"ticket {ticket}"}]}
        reply = client.post(f"{desk.provider.url}/v1/chat/completions", json=body).json()
        desk.tool(close=(said := reply["choices"][0]["message"]["content"]))
        return said, reply["id"], reply["usage"]["prompt_tokens"]

    reply = {"id": "c-4821", "choices": [{"message": {"content": "4821"}}], "usage": {"prompt_tokens": 4821}}
    desk.provider.answer = lambda heard: Reply(reply if "chat" in heard.path else {})
    desk.record(lambda: agent(4821), TICKET)
    assert desk.run(lambda: agent(5930), TICKET) == ("5930", "c-4821", 4821)


@pytest.mark.parametrize(("tokens", "served"), [(5, 5930), (4821, 4821)])
def test_a_short_number_in_arguments_is_bound_unless_a_count_is_the_same(desk, tokens, served):
    def agent(ticket):
        body = {"model": "m", "max_tokens": 9, "messages": [{"role": "user", "content": f"ticket {ticket}"}]}
        reply = client.post(f"{desk.provider.url}/v1/messages", json=body).json()
        return reply["content"][0]["input"]["id"], reply["usage"]["input_tokens"]

    use = {"type": "tool_use", "id": "t", "name": "close", "input": {"id": 4821}}
    reply = {
        "type": "message",
        "content": [use],
        "stop_reason": "tool_use",
        "usage": {"input_tokens": tokens},
    }
    desk.provider.answer = lambda heard: Reply(reply)
    desk.record(lambda: agent(4821), TICKET)
    assert desk.run(lambda: agent(5930), TICKET) == (served, tokens)


@pytest.mark.parametrize(("then", "now", "more"), [(42, 57, ""), (4821, 5930, " of 4821")])
def test_nothing_is_sent_after_a_reply_whose_value_could_not_be_bound(desk, then, now, more):
    def agent(ticket):
        return desk.ask("Closed." if desk.ask(f"ticket {ticket}{more}") == str(ticket) else "No such ticket.")

    desk.provider.answer = lambda heard: str(then)
    desk.record(lambda: agent(then), TICKET)
    with pytest.raises(CallRefused, match=f"A recorded reply says {then}"):
        desk.record(lambda: agent(now), TICKET)
    assert len(desk.provider.heard) == 2
