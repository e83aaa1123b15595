import harness
from examples.auditor.app import audit
from examples.auditor.engines import ask_anthropic, ask_ollama

ROLES = ("winner", "loser")


def caught_by_direction(case, output):
    """The right file overrides the right file, whichever of their rules were named."""
    if "trap" in case.tags:
        return None
    return output["confirmed"] and all(
        output["proposal"][role][0] == case.expected[role][0] for role in ROLES
    )


def caught_exactly(case, output):
    if "trap" in case.tags:
        return None
    return output["confirmed"] and all(output["proposal"][role] == case.expected[role] for role in ROLES)


@harness.metric(better="lower")
def false_fires(case, output):
    return output["confirmed"] if "trap" in case.tags else None


@harness.metric(better="lower")
def false_fires_without_confirmer(case, output):
    return output["proposal"] is not None if "trap" in case.tags else None


@harness.suite(
    cases="fixtures/auditor.jsonl",
    metrics=[caught_by_direction, caught_exactly, false_fires, false_fires_without_confirmer],
    variants={"ollama": {"engine": ask_ollama}, "anthropic": {"engine": ask_anthropic}},
)
def auditor(case, engine):
    return audit(case.input, engine)
