"""`harness.aside()`: a simulated user's calls are recorded, and are none of the app's."""

import asyncio
import contextlib
import json

import pytest

import harness
from harness import metrics
from harness.errors import UsageError
from harness.suites.call_notes import note_calls
from tests.support.in_process import record_sample, running
from tests.support.provider import completion, failure


@pytest.fixture
def script(provider):
    """Set some replies of the user and of the bot, by the number of the request that each gets."""

    def set_script(user={}, bot={}):  # noqa: B006
        def answer(heard):
            who = heard.json["model"]
            n = sum(earlier.json["model"] == who for earlier in provider.heard)
            usual = f"Question {n}?" if who == "user" else json.dumps({"answer": n})
            return (user if who == "user" else bot).get(n, usual)

        provider.answer = answer

    set_script()
    return set_script


@pytest.fixture
def talk(ask, script):
    """An app of three turns, which hides whatever goes wrong."""

    def say(who, history, read, tries):
        roles = {True: "assistant", False: "user"}
        messages = [{"role": roles[by == who], "content": text} for by, text in [("", "Begin."), *history]]
        for _ in range(tries):
            with contextlib.suppress(KeyError, ValueError):
                text = ask(messages, model=who)
                read(text)
                return text
        return "Hm."

    def talk(case, read_user=str, read_bot=str, tries=1):
        history = []
        for _ in range(3):
            with harness.aside():
                history.append(("user", say("user", history, read_user, tries)))
            history.append(("bot", say("bot", history, read_bot, 1)))
        return history

    return talk


def test_they_are_no_turns_and_no_tokens_of_the_apps(tmp_path, talk):
    limits = [metrics.max_turns(3), metrics.max_turns(2), metrics.max_tokens(45)]
    assert list(record_sample(tmp_path, talk, metrics=limits).scores.values()) == [1, 0, 1]


def test_they_are_replayed(tmp_path, talk, provider):
    recorded = record_sample(tmp_path, talk)
    with running(tmp_path) as run:
        [replayed] = run.samples(talk)
    assert (replayed.output, run.ledger.calls, len(provider.heard)) == (recorded.output, 6, 6)


def test_they_are_not_held_to_the_reply_check(tmp_path, talk):
    sample = record_sample(tmp_path, talk, reply=dict[str, int])
    assert (sample.diagnosis.cause, sample.findings) == (None, [])


def test_their_prompts_are_not_the_apps_context(tmp_path, talk, script):
    script(user={3: completion("And?", tokens=(200_000, 1))})
    sample = record_sample(tmp_path, talk)
    assert (sample.peak_prompt_tokens, sample.findings) == (10, [])


def test_a_fault_damages_only_the_app(tmp_path, talk):
    record_sample(tmp_path, talk)
    with running(tmp_path) as run:
        run.inject("empty", [])
        run.samples(talk)
    assert [entry.call.text for entry in run.ledger.answered()] == ["Question 1?", ""]


def test_each_side_is_one_conversation(tmp_path, talk):
    notes = note_calls(record_sample(tmp_path, talk).app.entries, lambda text, _: text, full=False)
    assert [(note.conversation, note.turn) for note in notes] == [(c, t) for t in (1, 2, 3) for c in (1, 2)]


@pytest.mark.parametrize("options", [{"reply": dict[str, int]}, {}], ids=["reply=", "the app's parser"])
def test_the_users_next_message_does_not_mend_the_bots_reply(tmp_path, talk, script, options):
    script(bot={2: '{"answer": '})
    sample = record_sample(
        tmp_path, lambda case: talk(case, read_bot=str if options else json.loads), **options
    )
    assert (sample.diagnosis.cause, sample.diagnosis.call) == ("not_json", 3)
    assert {finding.call for finding in sample.findings} == {3}


BROKEN = {
    "server_error": failure(500),
    "empty": completion(""),
    "truncated": completion("I would like to", finish="length"),
    "refusal": completion("I cannot play that part.", finish="content_filter"),
}


@pytest.mark.parametrize("cause", BROKEN)
def test_a_broken_user_leaves_the_case_unscored_and_the_bot_unblamed(tmp_path, talk, script, cause):
    script(user={2: BROKEN[cause]})
    sample = record_sample(tmp_path, talk, metrics=[metrics.max_turns(3)], score_degraded=True)
    assert (sample.diagnosis.cause, sample.diagnosis.call) == (cause, 2)
    assert sample.diagnosis.reason.startswith("inside harness.aside(): ")
    assert (sample.scores, sample.findings) == ({}, [])


def test_a_retry_mends_the_users_outage(tmp_path, talk, script):
    script(user={2: failure(500)})
    sample = record_sample(tmp_path, lambda case: talk(case, tries=2))
    assert (sample.diagnosis.cause, sample.findings) == (None, [])


def test_a_reply_of_the_user_that_could_not_be_parsed(tmp_path, talk, script):
    script(user={1: '"Hello."', 2: '"More."', 3: "```json\n[1]\n```"})
    sample = record_sample(tmp_path, lambda case: talk(case, read_user=json.loads))
    assert (sample.diagnosis.cause, sample.diagnosis.call, sample.findings) == ("code_fence", 4, [])


def test_an_error_raised_aside_is_not_laid_at_the_bots_reply(tmp_path, ask, script):
    script(user={1: '{"text": "Hello."}'})

    def app(case):
        json.loads(ask(model="bot"))
        with harness.aside():
            reply = json.loads(ask("Go on.", model="user"))
            return reply["message"]

    diagnosis = record_sample(tmp_path, app).diagnosis
    assert (diagnosis.cause, diagnosis.call) == ("invalid_fields", 1)
    assert diagnosis.reason.startswith("inside harness.aside(): ")


def test_a_block_that_a_generator_holds_open_leaves_no_score(tmp_path, ask, script):
    def user():
        with harness.aside():
            yield ask(model="user")

    with running(tmp_path, live=True) as run:
        run.samples(lambda case: [ask(question, model="bot") for question in user()])
    assert [(each.kind, "`yield`" in each.message) for each in run.ledger.problems] == [("usage", True)]


def test_it_decorates_an_async_function(tmp_path, ask, script):
    @harness.aside()
    async def user():
        return ask(model="user")

    sample = record_sample(tmp_path, lambda case: ask(asyncio.run(user()), model="bot"))
    assert [entry.by_metric for entry in sample.app.entries] == [True, False]


def test_it_refuses_to_decorate_a_generator():
    with pytest.raises(UsageError, match="generator"):
        harness.aside()(lambda: (yield))
