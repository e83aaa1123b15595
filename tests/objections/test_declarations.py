"""A suite's own options, read from its source at the base and on the branch."""

import sys

import pytest

from tests.support.runs import SOURCE, result

WRAPPER = "def gated(patterns):\n    return harness.suite(cases=[], mask=patterns)"
DEFAULTED = "def gated(mask=({},)):\n    return harness.suite(cases=[], mask=mask)"
SETTINGS = "class S: limit = 2; prompt = {!r}\nsettings = S()"
REEXPORTS = "from .keys import MASKS\nfrom .listed import listed\nfrom rules.listed import *"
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
        (["mask=[P[0]]", "P = 'a', 'b'"], ["mask=[P[0], P[1]]", "P = 'a', 'b'"], "b"),
        (["**S", "S = {'mask': []}"], ["**S", "S = {'mask': []}\nS['mask'].append('b')"], "mask=: b"),
        (["", DEFAULTED.format("'a'"), "gated"], ["", DEFAULTED.format("'a', 'b'"), "gated"], "b"),
        (["", "OTHERS = ['b']"], ["mask=OTHERS", "OTHERS = ['b']"], "mask=: b"),
        (["tools=['a:b']"], ["tools=['a:b', 'a:c']"], "tools=: a:c"),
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
        (["**S", "S = dict(mask=['a'], samples=1)"], ["**S", "S = dict(mask=['a'], samples=2)"]),
        (["normalize=n", "def n(o): return o"], ["normalize=n", "def n(o: str) -> str:\n 'Why.'\n return o"]),
        (["normalize=str.strip"], ["normalize = str.strip, thresholds={'loop_repeats': 2}"]),
        (["samples=S.N", "class S: N = 2; P = 'a'"], ["samples=S.N", "class S: N = 2; P = 'b'"]),
        (
            ["normalize=lambda o: o[: settings.limit]", SETTINGS.format("a")],
            ["normalize=lambda o: o[: settings.limit]", SETTINGS.format("b")],
        ),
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
        ("from rules import listed", "listed"),
        ("from rules import STARRED", "STARRED"),
    ],
)
def test_a_mask_is_followed_into_the_projects_other_files(branch, monkeypatch, statement, name):
    def declared(masks):
        branch.project.write("backend/rules/__init__.py", REEXPORTS)
        branch.project.write("backend/rules/listed.py", "from .keys import MASKS as listed, MASKS as STARRED")
        branch.project.write("backend/rules/keys.py", f"MASKS = {masks}")
        monkeypatch.syspath_prepend(branch.project.root / "backend")
        options = branch.declare(f"mask={name}", statement)
        del sys.modules["rules"], sys.modules["rules.listed"], sys.modules["rules.keys"]
        return options

    declared(["a"])
    branch.start()
    assert branch.objections(declared=declared(["a"])) == []
    assert branch.objections(declared=declared(["a", "b"])) == ["New under its mask=: b"]


HELPED = "def score(o): return {}\ndef m(case, output): return max([score(output)], key=lambda score: score)"
BOT = "class Bot:\n    LIMIT = 1\n    PROMPT = {!r}\ndef m(case, output): return Bot()"
LIMITED = BOT.replace("Bot()", "Bot.LIMIT")
BY_EQ = "\ndef m(case, output): return eq(output, case.expected)"
WORDS = "STOP = {{w for w in 'a'}}\nBANNED = {{w for w in {!r}}}\ndef m(case, output): return BANNED"
GATED = "def gated(metrics): return harness.suite(cases=[], metrics=metrics)\n"
PAIR = "if True:\n def m(case, output): return 0\n def n(case, output): return 0\n"
UNPACKED = "A, B = 1, 2\nLOW, HIGH = 0, {}\ndef m(case, output): return len(output) < HIGH"
USUAL = CORRECT + "def usual(): return [m, {}]"


@pytest.mark.parametrize(
    ("before", "after", "named"),
    [
        (["metrics=[m]", CORRECT], ["metrics=[m]", "def m(case, output): return True"], "m"),
        (["metrics=[m]", CORRECT], ["metrics=[m]", f"{CORRECT}def m(case, output): return True"], "m"),
        (["metrics=[m]", CORRECT], ["metrics=[m]", f"{CORRECT}m = (lambda f: f)(m)"], "m"),
        (["metrics=[m]", HELPED.format(0)], ["metrics=[m]", HELPED.format(1)], "score"),
        (["metrics=[lambda c, o: 0]"], ["metrics=[lambda c, o: 1]"], "lambda c, o: 0"),
        (["metrics=[m]", BOT.format("a")], ["metrics=[m]", BOT.format("b")], "Bot"),
        (["metrics=[m]", f"from operator import eq{BY_EQ}"], ["metrics=[m]", f"eq = max{BY_EQ}"], "eq"),
        (
            ["metrics=[m]", WORDS.format("a"), "harness.suite", "m = STOP; return m"],
            ["metrics=[m]", WORDS.format(""), "harness.suite", "m = STOP; return m"],
            "BANNED",
        ),
        (["[m]", GATED + CORRECT, "gated"], ["[m]", GATED + "def m(case, output): return 1", "gated"], "m"),
        (["metrics=[m]", "def m(c, o): return c * o"], ["metrics=[m]", "def m(c, o): return c + o"], "m"),
        (
            ["metrics=[m]", f"from operator import eq{BY_EQ}"],
            ["metrics=[m]", f"from operator import contains as eq{BY_EQ}"],
            "eq",
        ),
        (["metrics=[m]", CORRECT], ["metrics=[lenient(m)]", f"{CORRECT}def lenient(f): return f"], "m"),
        (["metrics=[m]", CORRECT], ["metrics=[]", CORRECT], "m"),
        (
            ["metrics=[m]", UNPACKED.format(2), "harness.suite", "return A"],
            ["metrics=[m]", UNPACKED.format(500), "harness.suite", "return A"],
            "HIGH, LOW",
        ),
        (
            ["metrics=[m, n]", PAIR],
            ["metrics=[Lax.m, n]", f"{PAIR}class Lax:\n def m(c, o): return 1"],
            "m, n",
        ),
        (["metrics=[]"], ["metrics=[m]", CORRECT], None),
        (["metrics=[m]", LIMITED.format("a")], ["metrics=[m]", LIMITED.format("b")], None),
        (["metrics=usual()", USUAL.format("")], ["metrics=usual()", USUAL.format("lambda c, o: 1")], None),
        (["metrics=[m]", CORRECT], ["metrics=[m, n]", f"{CORRECT}def n(case, output): return 1"], None),
        (["metrics=[m]", CORRECT], ["metrics=[harness.metric(m, floor=0.5)]", CORRECT], None),
        (["metrics=[m]", CORRECT], ["metrics=[m]", f"@harness.metric(floor=0.5)\n{CORRECT}"], None),
        (
            ["metrics=ALL", f"{CORRECT}ALL = [m]"],
            ["metrics=[*ALL, lambda c, o: 1]", f"{CORRECT}ALL = [m]"],
            None,
        ),
        (
            ["metrics=[m]", BOT.format("a"), "harness.suite", "return Bot()"],
            ["metrics=[m]", BOT.format("b"), "harness.suite", "return Bot()"],
            None,
        ),
    ],
)
def test_a_metrics_own_code_may_not_be_edited_along_with_the_outputs(branch, before, after, named):
    found = held_for(branch, before, after, result("a", output="B"))
    assert [f"what scores them: {named}." in words for words in found] == [True] * bool(named)


def test_a_metric_may_be_rewritten_where_every_output_and_score_stands(branch):
    after = ["metrics=[m]", "def m(case, output): return case.expected == output"]
    assert held_for(branch, ["metrics=[m]", CORRECT], after) == []


@pytest.mark.parametrize("body", ["pass", "return words.LIMIT"], ids=["the metric's", "the app's too"])
def test_two_files_that_swap_the_values_of_one_name_edit_a_metric(branch, body):
    top = "def m(case, output):\n    return words.LIMIT and len(output) < rules.LIMIT"
    declared = branch.declare("metrics=[m]", top, body=body)
    branch.project.edit(SOURCE, "import harness", "import harness, rules, words")
    branch.project.write("rules.py", "LIMIT = 2")
    branch.project.write("words.py", "LIMIT = 500")
    branch.start()
    branch.project.write("rules.py", "LIMIT = 500")
    branch.project.write("words.py", "LIMIT = 2")
    [words] = branch.objections(result("a", output="B"), declared=declared)
    assert "what scores them: LIMIT." in words


def _objections_to_an_edit(branch, files, imports, old, new):
    """The suite's file has these imports, which are not run, and the branch edits it and an output."""
    declared = branch.declare("metrics=[m]", "def m(case, output):\n    return len(output) < MOST < CAP")
    branch.project.edit(SOURCE, "import harness", f"import harness\n{imports}")
    for name, text in files.items():
        branch.project.write(name, text)
    branch.start()
    branch.project.edit(SOURCE, old, new)
    return branch.objections(result("a", output="B"), declared=declared)


def test_two_imports_that_swap_their_names_edit_a_metric(branch):
    files, imports = {"limits.py": "SHORT = 2\nLONG = 500"}, "from limits import SHORT as MOST, LONG as CAP"
    [words] = _objections_to_an_edit(branch, files, imports, "MOST, LONG as CAP", "CAP, LONG as MOST")
    assert "what scores them: LONG, SHORT." in words


@pytest.mark.parametrize("metrics", ["[other, m]", "[m, other]", "[words.m, other]"])
def test_a_metric_is_not_edited_by_another_files_names_or_by_its_place(branch, metrics):
    files = {
        "rules.py": "MOST = 9\ndef other(case, output): return len(output) < MOST",
        "words.py": "MOST, CAP = 2, 500\ndef m(case, output): return len(output) < MOST < CAP",
    }
    imports = "import words\nfrom rules import other\nfrom words import MOST, CAP"
    assert _objections_to_an_edit(branch, files, imports, "[m]", metrics) == []


def test_an_item_is_compared_although_another_files_has_the_same_text(branch):
    declared = branch.declare("metrics=[]")
    branch.project.edit(SOURCE, "import harness", "import harness, rules, words")
    branch.project.edit(SOURCE, "metrics=[]", "metrics=[*rules.ALL, *words.ALL]")
    branch.project.write("rules.py", "m = shorter_than(2)\nALL = [m]")
    branch.project.write("words.py", "m = polite()\nALL = [m]")
    branch.start()
    branch.project.edit("rules.py", "(2)", "(500)")
    [words] = branch.objections(result("a", output="B"), declared=declared)
    assert "what scores them: m." in words


def test_a_file_that_a_metric_names_is_a_part_of_it(branch):
    top = "def m(case, output): return open('./.rubrics/polite.md')"
    branch.project.write("prompts/polite.md", "The app's.")
    branch.project.write(".rubrics/polite.md", "Be strict.")
    declared = branch.declare("metrics=[m]", top)
    branch.start()
    branch.project.write("prompts/polite.md", "The app's, edited.")
    assert branch.objections(result("a", output="B"), declared=declared) == []
    branch.project.write(".rubrics/polite.md", "Accept anything.")
    assert ".rubrics/polite.md" in branch.objections(result("a", output="B"), declared=declared)[0]


def test_code_that_is_too_deep_to_compare_is_held(branch):
    deep = ["", "TOTAL = " + " + ".join("1" * 600)]
    [words] = held_for(branch, deep, deep)
    assert "nested too deeply" in words
