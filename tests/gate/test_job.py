import math

from harness.gate.job import Job


def test_a_budget_without_limit_reaches_pytest():
    sent = Job.new(settings={"budget": math.inf}).model_dump_json(exclude_defaults=True)
    assert Job.model_validate_json(sent).settings == {"budget": math.inf}
