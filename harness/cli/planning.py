"""`harness rebuild --plan`."""

import math
import sys
from collections.abc import Iterator, Sequence

from harness.cli.options import say
from harness.gate.job import Job
from harness.jobs.driver import drive
from harness.labels.agreement import JudgeChecks
from harness.plan.summary import Total, budget_for, planned_calls, with_effects
from harness.report import display, terminal
from harness.settings import Settings
from harness.store.cassettes import Cassettes
from harness.suites.results.planned import PlannedCall

_WHOSE = {False: "the app", True: "the judge", None: "either, since the baseline does not say which"}
_GROUNDS = {
    "follows": "recorded already, but after a reply that will be new. Free if the request stays the same.",
    "unseen": "not reached, since the app could not go on with old replies. Taken to be as before, with "
    "a new model or prompt only where the conversation begins as a changed one did.",
    "totals": "from the baseline's totals, since recordings are gone. The app's are all at the price of the "
    "first new request.",
    "guess": "a guess, with no earlier call to go by: the request's size in, and its cap or 1,000 tokens "
    "out. Calls that come after are not counted.",
}


def show_plan(cassettes: Cassettes, job: Job, workers: str | None) -> None:
    """Rehearse the rebuild on the old replies, and say what it would send and cost."""
    [(name, fresh)] = job.stages.items()
    # The gate's recordings stay in view even for a fresh stage, to stand in for those to come.
    rehearsal = job.model_copy(update={"stages": {name: False}, "plan": "fresh" if fresh else "missing"})
    receipt = drive("rebuild", cassettes, rehearsal, workers, needs_baselines=False)
    for suite in receipt.suites:
        suite.judges = JudgeChecks()  # a rehearsal's outputs are nobody's to label
    problems, calls = receipt.all_problems(), planned_calls(receipt)
    if any(problem.kind not in ("miss", "error") for problem in problems) or (problems and not calls):
        say(terminal.render(receipt))
        sys.exit(receipt.exit_code)
    say(terminal.render(receipt, advice=False) + "\n" if problems else "")
    if cases := with_effects(receipt, fresh=fresh):
        when = "will run live again" if fresh else "will run live again if a case needs a new one"
        say(f"The service calls of {display.listed(cases, 20)} {when}, and may write to a real service.\n")
    if not calls:
        return say(f"{name}: 0 calls. Every request has its recording.")
    say("\n".join(plan_lines(name, calls, cassettes.project.settings.model_copy(update=job.settings))))
    if any(problem.kind == "error" or problem.case is None for problem in problems):
        say("This is only a part: an import or a fixture kept cases from running, and they are not counted.")
    return say("\nTo send them, run this again without --plan.")


def plan_lines(name: str, calls: Sequence[PlannedCall], settings: Settings) -> Iterator[str]:
    """Yield the total, its parts by model, what it rests on, and the limits that it would pass."""
    total, to_models = Total.of(calls), [call for call in calls if not call.is_effect]
    yield f"{name}: about {_sum(calls)}. Nothing was sent."
    if any(call.by_judge for call in calls):
        for by_judge, whose in _WHOSE.items():
            if some := [call for call in calls if call.by_judge is by_judge]:
                yield f"  {whose}: {_sum(some)}"
        yield "By model:"
    for model in sorted({call.model or "" for call in to_models}):
        own = Total.of(call for call in to_models if (call.model or "") == model)
        cached = f" ({own.cached_tokens:,} cached)" if own.cached_tokens else ""
        yield (
            f"  {display.one_line(model or 'an unnamed model', 80)}: {display.count(own.calls, 'call')}, "
            f"{own.input_tokens:,} tokens in{cached} and {own.output_tokens:,} out, "
            f"{display.cost(own.cost, own.unpriced) if own.unpriced < own.calls else 'no known price'}"
        )
    if effects := [call for call in calls if call.is_effect]:
        yield f"  service calls: {_sum(effects)}"
    if any(call.basis != "guess" for call in to_models):
        yield "Estimated from what the cases used before, with today's prompts, models and prices."
    if borrowed := [call for call in to_models if call.is_borrowed]:
        yield (
            f"  {_sum(borrowed)}: for cases or variants with no baseline. "
            "The same case in another variant stood in, or else an average case."
        )
    for basis, words in _GROUNDS.items():
        if some := [call for call in to_models if call.basis == basis]:
            yield f"  {_sum(some)}: {words}"
    if total.cost > settings.budget:
        needed = f"{budget_for(total.cost):.10f}".rstrip("0").rstrip(".")
        over = f"That is over the budget of ${settings.budget:g}."
        yield f"{over} With room to spare, it needs --budget {needed}"
    if total.unpriced > settings.max_unpriced:
        yield (
            f"A run stops at {settings.max_unpriced:,} calls of unknown price. "
            f"With room to spare, it needs --max-unpriced {math.ceil(budget_for(total.unpriced))}"
        )


def _sum(calls: Sequence[PlannedCall]) -> str:
    total = Total.of(calls)
    cost = display.cost(total.cost, total.unpriced) if total.cost or not total.unpriced else "cost unknown"
    return f"{display.count(total.calls, 'call')}, {cost}"
