"""A history gives back what it was given, and grows with what is new."""

import hashlib
import json
import random

import pytest
from hypothesis import given
from hypothesis import strategies as st

from harness.history import History, Run, cut
from harness.store.parts import Parts
from harness.suites.request_log import join_histories, requests_of
from harness.suites.results.evidence import CallNote, Evidence
from tests.support.properties import quick

requests = st.lists(st.lists(st.sampled_from("abcdefg"), max_size=80), max_size=6)


@quick
@given(st.text("ab\n"), st.integers(1, 4), st.integers(0, 4))
def test_the_pieces_are_the_whole_and_keep_to_their_limits(whole, shortest, more):
    pieces = list(cut(whole, "\n", shortest, shortest + more))
    assert "".join(pieces) == whole
    assert all(shortest <= len(piece) <= shortest + more for piece in pieces[:-1])


@quick
@given(requests, requests)
def test_requests_come_back_from_a_history_its_copy_and_one_that_took_it_in(ours, theirs):
    history, other = History(), History()
    named = [history.add(request) for request in ours]
    assert [history.read(names) for names in named] == ours

    history = History(history.held())
    named_there = [other.add(request) for request in theirs]
    new_names = history.take_in(other.held())
    named += [[new_names[name] for name in names] for names in named_there]
    assert [history.read(names) for names in named] == ours + theirs
    assert len(set(history.held())) == len(history.held())


@pytest.mark.parametrize(
    "sent",
    [
        lambda messages: ["system", *messages],
        lambda messages: [f"system {len(messages)}", *messages],
        lambda messages: ["system", *messages[len(messages) // 2 :]],
    ],
    ids=["growing", "edited", "trimmed"],
)
def test_ten_times_the_turns_take_far_less_than_a_hundred_times_the_names(sent):
    def names_held(turns):
        history, messages, count = History(), [], 0
        for turn in range(turns):
            messages += [f"question {turn}", f"answer {turn}"]
            count += len(history.add(sent(messages)))
        return count + sum(len(piece.names) for piece in history.held() if isinstance(piece, Run))

    assert names_held(500) < 20 * names_held(50)


def test_cases_that_were_sent_as_json_share_their_prompt_and_keep_their_own_requests():
    cases = []
    for name in "ab":
        history = History()
        pieces = [("system", "Be kind."), *(("user", f"{name} {turn}") for turn in range(30))]
        note = CallNote(key="k", method="POST", url="u", request=history.add(pieces))
        sent = Evidence(calls=[note], pieces=history.held()).model_dump_json(warnings="error")
        cases.append((Evidence.model_validate_json(sent), pieces))
    joined = join_histories(evidence for evidence, _ in cases)
    assert joined.held().count(("system", "Be kind.")) == 1
    for evidence, pieces in cases:
        assert requests_of(evidence.calls, joined) == [pieces]
        assert not evidence.pieces


def test_a_conversation_is_stored_in_the_same_parts_as_ever(tmp_path):
    chance = random.Random(0)
    messages = [{"role": "user", "content": "x\n" * int(chance.random() * 700)} for _ in range(300)]
    packed = Parts(tmp_path).pack({"messages": messages})
    assert hashlib.sha256(json.dumps(packed).encode()).hexdigest()[:16] == "d464c19c3e170676"


def test_a_run_outside_a_list_is_damage(tmp_path):
    parts = Parts(tmp_path)
    [run] = parts.pack([{"content": "x" * 990, "role": "user"}])
    with pytest.raises(ValueError, match="outside a list"):
        parts.unpack({"messages": run})
