from datetime import date

import desk
import pytest

import harness

CASES = [
    harness.Case(id="kettle", input="My kettle leaks. Write to kettle@example.com.", expected="refund"),
    harness.Case(id="lamp", input="My lamp is the wrong colour.", expected="exchange"),
]


@pytest.fixture(scope="session")
def greeting():
    return desk.ask("Greet a customer.")


def decided(case, output):
    return case.expected in output["answer"]


@harness.suite(
    cases=CASES,
    metrics=[decided],
    samples=2,
    variants={"small": {"model": "gpt-4o-mini"}, "large": {"model": "gpt-4o"}},
)
def answers(case, greeting, model):
    policy = desk.policy()
    answer = desk.ask(f"Today is {date.today()}. {policy} {case.input}", model=model)
    return {"greeting": greeting, "policy": policy, "answer": answer, "bye": desk.ask_streaming("Sign off.")}


@harness.suite(cases=CASES, metrics=[harness.metrics.contains])
def titles(case):
    return desk.ask(f"Give a title: {case.input}")


@pytest.mark.replay
def test_orders_are_summed_up():
    assert desk.ask(f"Sum up: {desk.orders()}") == "One order is open."
