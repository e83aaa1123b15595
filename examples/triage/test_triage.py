import harness
from examples.triage.app import classify


def correct(case, output):
    return output == case.expected


@harness.suite(cases="fixtures/triage.jsonl", metrics=[correct])
def triage(case):
    return classify(case.input)
