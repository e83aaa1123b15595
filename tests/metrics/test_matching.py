import pytest

from harness import metrics
from harness.suites.case import Case


@pytest.mark.parametrize(
    ("expected", "output", "score"),
    [
        ("billing", "billing", True),
        ("billing", "Billing", False),
        ("4", 4, False),
        ({"ids": [1, 2]}, {"ids": (1, 2)}, True),
        (False, False, True),
        ([], ["a"], False),
        (None, None, None),
        ("", "", None),
        ("", "an answer", False),
    ],
)
def test_exact_match(expected, output, score):
    assert metrics.exact_match(Case(expected=expected), output) is score


@pytest.mark.parametrize(
    ("expected", "output", "score"),
    [
        ("Oslo", "It is Oslo.", True),
        (["Oslo", "Bergen"], "It is Oslo.", False),
        ("Oslo", ["Oslo", "Bergen"], True),
        ("Os", ["Oslo"], False),
        (0, [1], False),
        *[(empty, "any thing", None) for empty in (None, "", " ", [], [""])],
    ],
)
def test_contains(expected, output, score):
    assert metrics.contains(Case(expected=expected), output) is score


@pytest.mark.parametrize(("expected", "output"), [("a", None), ("a", {"a": 1}), (4, "42")])
def test_contains_refuses_other_shapes(expected, output):
    with pytest.raises(TypeError, match="must be text"):
        metrics.contains(Case(expected=expected), output)
