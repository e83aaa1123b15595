"""`harness rebuild --plan`."""

import sys

from harness.cli.driver import drive
from harness.cli.options import say
from harness.gate.job import Job
from harness.gate.plan import calls_before, planned_costs, with_effects
from harness.report import display, terminal
from harness.store.cassettes import Cassettes


def show_plan(cassettes: Cassettes, job: Job, workers: str | None) -> None:
    """Replay, and count the requests that have no recording. What follows each is still unseen."""
    [(name, fresh)] = job.stages.items()
    replay = job.model_copy(update={"stages": {name: False}})
    receipt = drive("rebuild", cassettes, replay, workers, needs_baselines=False)
    problems = receipt.all_problems()
    if any(problem.kind not in ("miss", "error") for problem in problems):
        say(terminal.render(receipt))
        sys.exit(receipt.exit_code)
    costs = planned_costs(cassettes, receipt, name, fresh=fresh)
    known = [cost for cost in costs if cost is not None]
    price = f"about {display.money(sum(known))}" if known else "cost unknown"
    if 0 < len(known) < len(costs):
        price += f" and {len(costs) - len(known):,} at an unknown cost"
    if cases := with_effects(receipt, fresh=fresh):
        when = "will run live again" if fresh else "will run live again if a case needs a new one"
        say(f"The effects of {display.listed(cases, 20)} {when}, and may write to a real service.\n")
    if not costs:
        return say(f"{name}: 0 calls. Every request has its recording.")
    say(terminal.render(receipt, advice=False) + "\n" if problems else "")
    earlier = f" Those cases had {had:,} recordings." if (had := calls_before(receipt)) > len(costs) else ""
    return say(
        f"{name}: at least {display.count(len(costs), 'call')}, {price}. Nothing was sent.\n"
        f"That is a lower bound, since a call that follows a new reply cannot be seen yet.{earlier}"
    )
