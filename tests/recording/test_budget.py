"""What a run may spend."""

import pytest

from harness.models import Call, Request, Response
from harness.recording.problem import Refusal
from harness.recording.sources.budget import MOST_LOCKOUTS, Budget
from harness.settings import Project
from harness.store.locks import Locks
from tests.diagnose.build import chat, failed


def budget_in(root, limit):
    return Budget(Locks(Project.at(root)), "run", limit)


@pytest.fixture
def budget(tmp_path):
    return budget_in(tmp_path, 1.0)


def pay(budget, call):
    assert budget.try_reserve("call", 0.01)
    budget.settle("call", call)


def refusal(budget):
    with pytest.raises(Refusal) as raised:
        budget.try_reserve("next", 0.01)
    return raised.value.problem.kind


def test_a_spent_budget_refuses_the_next_call(budget):
    pay(budget, chat(cost=0.6))
    pay(budget, chat(cost=0.6))
    assert refusal(budget) == "budget"


def test_workers_share_one_account(budget, tmp_path):
    pay(budget_in(tmp_path, 1.0), chat(cost=1.0))
    assert refusal(budget) == "budget"


def test_a_call_waits_while_those_under_way_may_use_up_the_rest(budget):
    assert budget.try_reserve("first", 0.1)
    assert not budget.try_reserve("second", 0.1)
    budget.settle("first", chat(cost=0.1))
    assert budget.try_reserve("second", 0.1)


def test_a_discarded_call_gives_its_hold_back_and_is_not_counted(budget):
    budget.try_reserve("first", 0.1)
    budget.settle("first", None)
    assert (budget.read().calls, budget.try_reserve("second", 0.1)) == (0, True)


def test_an_unknown_price_is_counted_apart(budget):
    pay(budget, chat(cost=None))
    assert (budget.read().cost, budget.read().unpriced) == (0, 1)


def test_auth_failures_in_a_row_stop_the_run(budget):
    for _ in range(MOST_LOCKOUTS):
        pay(budget, failed("auth", status=401))
    assert refusal(budget) == "outage"


def test_an_answer_ends_a_row_of_auth_failures(budget):
    for call in [failed("auth", status=401)] * (MOST_LOCKOUTS - 1) + [chat(), failed("auth", status=401)]:
        pay(budget, call)
    assert budget.try_reserve("next", 0.01)


def test_a_call_under_way_since_before_any_price_was_known_counts_as_the_dearest(tmp_path):
    budget = budget_in(tmp_path, 2)
    assert budget.try_reserve("slow", 0.001)
    assert budget.try_reserve("quick", 0.001)
    budget.settle("quick", Call(Request("POST", "http://127.0.0.1/", {}, b""), Response(200), cost=1.0))
    assert not budget.try_reserve("next", 0.001)
