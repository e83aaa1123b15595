"""A suite's own options, read from its source at the base and on the branch."""

import sys

import pytest

from tests.support.runs import result

WRAPPER = "def gated(patterns):\n    return harness.suite(cases=[], mask=patterns)"
CORRECT = "def m(case, output):\n    return output == case.expected\n"


def held_for(branch, before, after, *results):
    """Each side is the arguments of `declare`."""
    branch.declare(*before)
    branch.start()
    return branch.objections(*results, declared=branch.declare(*after))


@pytest.mark.parametrize(
    ("before", "after", "named"),
    [
        ([""], ["mask=['Be .*']"], "Be .*"),
        (["mask=['a']"], ["mask=['a', 'b']"], "mask=: b"),
        (["mask=M", "M = ['a']"], ["mask=M", "M = ['a']\nM.append('b')"], "mask=: b"),
        (["mask=[f'{W}+']", "W = 'a'"], ["mask=[f'{W}+']", "W = '.'"], ".+"),
        (["**S", "S = {'mask': []}"], ["**S", "S = {'mask': ['b']}"], "mask=: b"),
        (["**S", "S = dict(samples=1)"], ["**S", "S = dict(samples=1, mask=['b'])"], "mask=: b"),
        (["['a']", WRAPPER, "gated"], ["['a', 'b']", WRAPPER, "gated"], "mask=: b"),
        (["", "OTHERS = ['b']"], ["mask=OTHERS", "OTHERS = ['b']"], "mask=: b"),
        ([""], ["normalize=lambda output: None"], "normalize="),
        (["normalize=n", "def n(o): return o"], ["normalize=n", "def n(o): return 0"], "normalize="),
        (["score_degraded=False"], ["score_degraded=True"], "score_degraded="),
        (["samples=N", "N = 3"], [""], "from 3 to 1"),
        (["samples=1 + 2"], ["samples=1 + 1"], "samples= was edited"),
        ([""], ["thresholds={'loop_repeats': 99}"], "loop_repeats was raised from 3 to 99"),
        (["thresholds={'context_tokens': 10}"], [""], "from 10 to 100,000"),
        (["thresholds=dict(tool_errors=1)"], ["thresholds=dict(tool_errors=9)"], "thresholds= was edited"),
    ],
)
def test_an_option_that_hides_more_is_held(branch, before, after, named):
    [words] = held_for(branch, before, after)
    assert named in words


@pytest.mark.parametrize(
    ("before", "after"),
    [
        (["mask=['a', 'b']"], ["mask=['b']"]),
        (["mask=['a']"], ["mask=M", "M = [r'a']  # moved"]),
        (["mask=[f'{W}+']", "W = 'a'"], ["mask=[f'{W}+'], samples=2", "W = 'a'\nOTHER = 1"]),
        (["**S", "S = dict(mask=['a'], tools=[])"], ["**S", "S = dict(mask=['a'], tools=['a:b'])"]),
        (["normalize=str.strip"], ["normalize = str.strip, thresholds={'loop_repeats': 2}"]),
        (["normalize=str.strip, score_degraded=True"], [""]),
    ],
)
def test_an_option_that_is_moved_kept_or_tightened_passes(branch, before, after):
    assert held_for(branch, before, after) == []


@pytest.mark.parametrize(
    ("statement", "name"),
    [
        ("from rules.keys import MASKS as M", "M"),
        ("from rules.keys import *", "MASKS"),
        ("from rules import keys", "keys.MASKS"),
        ("from rules import MASKS", "MASKS"),
        ("import rules.keys", "rules.keys.MASKS"),
    ],
)
def test_a_mask_is_followed_into_the_projects_other_files(branch, monkeypatch, statement, name):
    def declared(masks):
        branch.project.write("src/rules/__init__.py", "from .keys import MASKS")
        branch.project.write("src/rules/keys.py", f"MASKS = {masks}")
        monkeypatch.syspath_prepend(branch.project.root / "src")
        options = branch.declare(f"mask={name}", statement)
        del sys.modules["rules"], sys.modules["rules.keys"]
        return options

    declared(["a"])
    branch.start()
    assert branch.objections(declared=declared(["a"])) == []
    assert branch.objections(declared=declared(["a", "b"])) == ["New under its mask=: b"]


@pytest.mark.parametrize(
    ("after", "output", "is_held"),
    [
        (["metrics=[m]", "def m(case, output):\n    return True"], "B", True),
        (["metrics=[m]", "def m(case, output):\n    return case.expected == output"], "A", False),
        (["metrics=[m, n]", f"{CORRECT}def n(case, output):\n    return 1"], "B", False),
        (["metrics=[harness.metric(m, floor=0.5)]", CORRECT], "B", False),
        (["metrics=[m]", f"@harness.metric(floor=0.5)\n{CORRECT}"], "B", False),
        (["metrics=ALL", f"{CORRECT}ALL = [m]"], "B", False),
    ],
)
def test_a_metric_may_not_be_edited_along_with_the_outputs(branch, after, output, is_held):
    found = held_for(branch, ["metrics=[m]", CORRECT], after, result("a", output=output))
    assert ["A metric's code was edited" in words for words in found] == [True] * is_held
