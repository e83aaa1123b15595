"""A plan, set against what the rebuild then spends. The rebuilds run in process, but for the first two."""

import json
import re
import shutil
from dataclasses import dataclass, replace

import httpx
import pytest

import harness
from harness.cli.planning import plan_lines
from harness.plan.precedents import Precedents
from harness.plan.rehearsal import Rehearsal
from harness.plan.summary import Total, planned_calls
from harness.session import Session
from harness.settings import Project, Settings
from harness.suites.calling import Caller
from harness.suites.result_builder import ResultBuilder
from harness.suites.results.planned import PlannedCall
from harness.suites.results.result import CaseResult
from harness.suites.runner import run_case
from harness.suites.suite import ATTRIBUTE
from tests.support.provider import completion, failure
from tests.support.runs import accepted, judged, write_baseline

LARGE, SMALL = "gpt-4o", "gpt-4o-mini"
AGENT = """
    messages = payload(case.input)["messages"]
    for turn in range(40):
        reply = ask("", messages=messages)
        messages += [{"role": "assistant", "content": reply}, {"role": "user", "content": "Found. " * 60}]
    return reply
"""


def counting(provider, cached=0.0):
    """Make a provider that counts 0.75 words a token, and never says the same thing twice."""

    def answer(heard):
        words = sum(len(message["content"].split()) for message in heard.json["messages"])
        text = f"Reply{len(provider.heard):04} " + "and so on " * 10
        text += "Done." if len(heard.json["messages"]) >= 12 else "More."  # from the sixth turn
        reply = completion(text, model=heard.json["model"], tokens=(tokens := 7 + words * 4 // 3, 41))
        reply.body["usage"]["prompt_tokens_details"] = {"cached_tokens": int(tokens * cached)}
        return reply

    provider.answer = answer


@pytest.mark.parametrize(
    ("body", "old", "new", "calls"),
    [
        ('return ask(case.input + " word" * 200)', f'"{LARGE}"', f'"{SMALL}"', 2),
        (AGENT, "one word", "few words", 80),
    ],
    ids=["a cheaper model", "an agent of 40 turns"],
)
def test_the_plan_is_what_the_rebuild_then_spends(project, body, old, new, calls):
    counting(project.provider)
    project.edit("app.py", SMALL, LARGE)
    project.suite(body)
    project.prepare()
    project.edit("app.py", old, new)
    files = project.files("cassettes")
    said = project.harness("rebuild", "demo", "--plan").stdout
    assert (len(project.provider.heard), project.files("cassettes")) == (calls, files)
    sent = project.harness("rebuild", "demo", "--json").json["sent"]
    planned = re.search(r"demo: about (\d+) calls, \$([\d.]+)\. ", said)
    assert int(planned[1]) == sent["calls"] == calls
    assert float(planned[2]) == pytest.approx(sent["cost"], rel=0.1)


@dataclass
class Bench:
    """Runs the suite `demo` in process."""

    project: Project
    url: str
    client: httpx.Client

    def ask(self, text, model=LARGE, system="Help.", history=(), **fields):
        messages = [{"role": "system", "content": system}, *history, {"role": "user", "content": text}]
        body = {"model": model, "messages": messages, **fields}
        reply = self.client.post(f"{self.url}/v1/chat/completions", json=body).raise_for_status()
        return reply.text if fields.get("stream") else reply.json()["choices"][0]["message"]["content"]

    def talk(self, text, turns=20, **options):
        """Go on until the model says that it is done."""
        history = []
        for _ in range(turns):
            reply = self.ask("Go on. " * 30 + text, history=history, **options)
            history += [{"role": "user", "content": "Go on. " * 30}, {"role": "assistant", "content": reply}]
            if "Done." in reply:
                break
        return reply

    def run(self, app, stages, *, plan=None, budget=10, cases="ab", variant="demo", **options):
        def demo(case):
            return app(case.input)

        results = []
        project = replace(self.project, settings=self.project.settings.model_copy(update={"budget": budget}))
        suite = getattr(harness.suite(cases=[], **options)(demo), ATTRIBUTE)
        with Session(project, record=not plan, stages=stages) as session:
            for case in (harness.Case(name, f"Case {name}" + " word" * 100) for name in cases):
                with session.scope("demo", case.id) as scope:
                    about = scope, Precedents(scope.store), variant, suite.samples
                    if plan:
                        rehearsal = session.recorder.wrap_source(
                            scope,
                            lambda inner, about=about: Rehearsal(inner, *about, fresh=plan == "fresh"),
                        )
                    samples = run_case(suite, "demo", case, {}, scope, Caller(session.recorder))
                row = ResultBuilder(suite, samples, scope).row(case, "1")
                results.append(result := CaseResult(suite="demo", case=case.id, row=row))
                result.planned = rehearsal.finish(result) if plan else []
        return results, session.claims.budget.read()

    def accept(self, app, **options):
        write_baseline(self.project, accepted(*self.run(app, {}, **options)[0]))

    def plan(self, app, *, fresh=False, **options):
        results, _ = self.run(app, {"demo": False}, plan="fresh" if fresh else "missing", **options)
        return planned_calls(judged(*results))

    def true_plan(self, app, *, fresh=False, within=0.05, **options):
        """Return the plan, once a rebuild has sent as many calls and spent as much."""
        planned = self.plan(app, fresh=fresh, **options)
        total, (_, spent) = Total.of(planned), self.run(app, {"demo": fresh}, **options)
        assert (total.calls, total.cost) == (spent.calls, pytest.approx(spent.cost, rel=within))
        return planned


@pytest.fixture
def bench(tmp_path, provider):
    counting(provider)
    with httpx.Client(verify=False) as client:
        yield Bench(Project.at(tmp_path), provider.url, client)


def bases(planned):
    return sorted(call.basis for call in planned)


def test_the_turns_before_the_first_new_request_are_free(bench):
    bench.accept(lambda text: bench.ask(bench.talk(text), system="Sum up."))
    assert len(bench.true_plan(lambda text: bench.ask(bench.talk(text), system="Sum it up."))) == 2


def test_a_model_that_changed_for_one_step_leaves_the_others_and_the_judge_at_their_price(bench):
    def judge(case, output):
        return bool(bench.ask(output, system="Judge."))

    bench.accept(lambda text: bench.ask(bench.ask(text)), metrics=[judge])
    planned = bench.true_plan(lambda text: bench.ask(bench.ask(text, SMALL)), metrics=[judge])
    assert (
        sorted((call.basis, call.model) for call in planned)
        == [("follows", LARGE)] * 4 + [("seen", SMALL)] * 2
    )


@pytest.mark.parametrize(("before", "after"), [(1, 500), (500, 1)])
def test_a_prompt_that_grew_or_shrank_is_priced_at_its_new_size(bench, before, after):
    bench.accept(lambda text: bench.talk(text, system="Be so very kind to all. " * before))
    bench.true_plan(lambda text: bench.talk(text, system="Be so very kind to all. " * after), within=0.3)


def test_cached_tokens_stay_cheap(bench, provider):
    counting(provider, cached=0.9)
    bench.accept(bench.talk)
    assert Total.of(bench.true_plan(lambda text: bench.talk(text, model=SMALL))).cached_tokens


@pytest.mark.parametrize(("system", "calls"), [("Help.", 24), ("Do help.", 36)])
def test_each_sample_is_paid_for(bench, system, calls):
    bench.accept(bench.talk)
    assert len(bench.true_plan(lambda text: bench.talk(text, system=system), samples=3)) == calls


def test_new_cases_are_priced_like_an_average_one(bench):
    bench.accept(lambda text: bench.ask(bench.talk(text)))
    planned = bench.true_plan(lambda text: bench.ask(bench.talk(text)), cases="abcd")
    assert {call.is_borrowed for call in planned} == {True}


def test_a_new_variant_is_priced_like_its_sibling(bench):
    bench.accept(bench.talk)
    planned = bench.true_plan(lambda text: bench.talk(text, model=SMALL), variant="demo.small")
    assert {call.is_borrowed for call in planned} == {True}


def test_a_request_that_cases_share_is_paid_for_once(bench):
    bench.accept(lambda text: bench.ask(bench.ask("Plan.") + text))
    assert len(bench.true_plan(lambda text: bench.ask(bench.ask("Plan well.") + text))) == 3


@pytest.mark.parametrize("model", [LARGE, SMALL])
def test_a_fresh_rebuild_pays_for_every_call_once(bench, model):
    bench.accept(lambda text: bench.talk(bench.ask(text)))
    planned = bench.true_plan(lambda text: bench.talk(bench.ask(text), model=model), fresh=True)
    assert bases(planned) == ["seen"] * 14


@pytest.mark.parametrize("fresh", [False, True])
def test_what_a_stage_holds_is_not_paid_for_again(bench, fresh):
    def app(text):
        return bench.talk(text, system="Do help.")

    bench.accept(bench.talk)
    _, spent = bench.run(app, {"demo": fresh}, budget=0.004)
    assert 0 < spent.calls < 6
    assert len(bench.true_plan(app, fresh=fresh)) == 12 - spent.calls
    assert bench.plan(app, fresh=fresh) == []


def test_a_call_that_failed_is_asked_again(bench, provider):
    def app(text):
        return bench.talk(text, system="Do help.")

    bench.accept(bench.talk)
    provider.answer = lambda _: failure(500)
    bench.run(app, {"demo": False})
    counting(provider)
    assert len(bench.true_plan(app)) == 12


def test_without_the_recordings_the_baselines_totals_serve(bench):
    bench.accept(bench.talk)
    shutil.rmtree(bench.project.folder("demo"))
    assert bases(bench.true_plan(lambda text: bench.talk(text, model=SMALL))) == ["totals"] * 12


def test_an_app_that_cannot_read_the_old_replies_is_priced_to_its_end(bench):
    bench.accept(bench.talk)
    planned = bench.plan(lambda text: bench.talk(text, model=SMALL, stream=True), samples=2)
    assert bases(planned) == ["seen"] * 4 + ["unseen"] * 20
    _, spent = bench.run(lambda text: bench.talk(text, model=SMALL), {"demo": False}, samples=2)
    assert Total.of(planned).cost == pytest.approx(spent.cost, rel=0.05)


def test_a_step_that_was_removed_is_not_paid_for(bench):
    bench.accept(bench.talk)
    assert len(bench.true_plan(lambda text: bench.talk(text, turns=2, model=SMALL))) == 4


def test_a_fresh_rebuild_counts_its_effects(bench, provider):
    def app(text):
        bench.client.get(f"{bench.url}/stock", params={"of": text[:6]})
        return bench.ask(text)

    answer = provider.answer
    provider.answer = lambda heard: answer(heard) if heard.body else failure(404)
    bench.accept(app)
    assert sum(call.is_effect for call in bench.plan(app, fresh=True)) == 2


def test_with_nothing_recorded_the_plan_says_that_it_guesses(bench):
    assert "a guess" in "".join(plan_lines("demo", bench.plan(bench.talk), Settings()))


def test_a_model_with_no_price_is_planned_in_tokens(bench):
    bench.accept(bench.ask)
    lines = list(plan_lines("demo", bench.plan(lambda text: bench.ask(text, "ours-1")), Settings()))
    assert lines[:2] == [
        "demo: about 2 calls, cost unknown. Nothing was sent.",
        "  ours-1: 2 calls, 288 tokens in and 82 out, no known price",
    ]


def test_a_cost_that_the_provider_states_serves_for_the_same_model(bench, provider):
    def stating(heard):
        reply = completion(json.dumps(len(provider.heard)), model="ours-1", tokens=(150, 5))
        reply.body["usage"]["cost"] = 0.02
        return reply

    provider.answer = stating
    bench.accept(lambda text: bench.ask(text, "ours-1"))
    assert Total.of(bench.true_plan(lambda text: bench.ask(text, "ours-1", "Do help."))).cost


@pytest.mark.parametrize(
    ("cost", "last"),
    [(12.3, "needs --budget 16"), (None, "needs --max-unpriced 2"), (9, "models and prices.")],
)
def test_a_plan_names_the_limit_that_it_needs(cost, last):
    calls = [PlannedCall(identity="1", basis="seen", cost=cost)]
    assert list(plan_lines("demo", calls, Settings(max_unpriced=0)))[-1].endswith(last)
