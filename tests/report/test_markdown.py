import re

import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st
from markdown_it import MarkdownIt

from harness.gate.comparison import Comparison
from harness.gate.receipt import Base
from harness.recording.problem import Problem
from harness.report.markdown import render
from tests.support import receipts
from tests.support.receipts import receipt, row, suite

GITHUB = MarkdownIt("gfm-like")


def line_with(text, wanted):
    return next(line for line in text.splitlines() if wanted in line)


def test_the_verdict_and_what_differs_come_before_any_figure():
    opening = render(receipt(receipts.same(), receipts.changed())).partition("###")[0]
    assert opening.startswith("## ❌ harness: Failed\n")
    assert f"**changed** | {receipts.YOUR_CODE} **Lost coverage: 1 case.**" in opening
    assert opening.index("triage") < opening.index("steady")


@pytest.mark.parametrize(
    ("run", "headline"),
    [
        (receipt(receipts.same()), "Passed"),
        (receipt(receipts.same(whole=False)), "Passed, in part"),
        (receipt(receipts.same(), shard="1/2"), "Passed, in part"),
        (receipt(receipts.accepted()), "Passed, with baselines changed"),
        (receipt(receipts.same(), removed_baselines=["old"]), "Passed, with baselines changed"),
        (receipt(), "Nothing ran"),
        (receipt(receipts.breached()), "Failed"),
        (receipt(receipts.orphan()), "Failed"),
        (receipt(suite("new", [row("a")])), "Failed"),
        (receipt(receipts.changed(), receipts.missed()), "No verdict"),
        (receipt(receipts.same(), problems=[Problem(kind="usage", message="Bad cases.")]), "No verdict"),
    ],
)
def test_the_headline_is_a_plain_pass_only_when_all_is_well(run, headline):
    assert render(run).splitlines()[0].endswith(f"harness: {headline}")


def test_a_metric_has_its_coverage_paired_change_interval_and_decision_apart():
    changed = receipts.changed()
    changed.comparison.metrics[0].decision, changed.comparison.metrics[0].lost = "unclear", 1
    text = render(receipt(changed))
    assert line_with(text, "| `correct` |").strip("| ").split(" | ") == [
        "`correct`",
        "60.0% (10/10)",
        "77.8% (9/10)",
        "+22.2 pts",
        "+12.2 to +32.2 (n=9)",
        "unclear: 1 lost",
    ]
    assert "| 42 (10/10) | 42 (9/10) |" in line_with(text, "| `words`")
    assert "coverage **10/10 → 9/10** · calls 10" in line_with(text, "Usage:")
    assert "`case-9`" in line_with(text, "**Lost coverage:**")
    assert "--allow-unscored" in line_with(text, "harness accept triage")


def test_a_green_gate_still_shows_the_move_from_the_merge_base_and_its_reason():
    text = render(receipt(receipts.accepted()))
    assert "**The baseline moved because:** Read the queue from its own field" in text
    assert "| -50.0 pts |" in text
    assert "harness accept" not in text


def test_a_baseline_that_did_not_move_repeats_no_old_reason():
    result = receipts.accepted()
    result.base.baseline, result.base.comparison = result.baseline, result.comparison
    text = render(receipt(result))
    assert "harness: Passed\n" in text
    assert "The baseline moved because" not in text


def test_a_miss_shows_the_edit_and_the_command_for_a_maintainer_and_no_figures():
    text = render(receipt(receipts.missed()))
    assert "- Give one score per article, in the same order.\n+ Give one score per article id." in text
    assert "a maintainer with one runs this" in line_with(text, "Record the new requests and compare")
    assert "harness rebuild digest" in text
    assert "%" not in text


def test_a_miss_that_a_staged_rebuild_answers_asks_for_no_key():
    text = render(receipt(receipts.missed().model_copy(update={"staged": True})))
    assert "harness accept digest" in text
    assert "maintainer" not in text


def test_a_red_gate_names_its_cases_though_the_merge_base_has_no_baseline():
    result = receipts.changed()
    result.base = Base(ref="main", commit=receipts.COMMIT, baseline=None, comparison=Comparison())
    assert "| `case-0` |" in render(receipt(result)).partition("Against the committed baseline:")[2]


def test_a_miss_that_no_group_explains_is_told_beside_those_that_one_does():
    result = receipts.missed()
    result.problems.append(Problem(kind="miss", message="It repeats too often."))
    text = render(receipt(result))
    assert [line for line in text.splitlines() if "**no recording**" in line] == [
        "- **no recording**: `It repeats too often.`"
    ]


def test_a_suite_with_no_baseline_has_lost_nothing():
    result = suite("new", [receipts.unscored("a")])
    result.comparison.lost = ["a"]
    text = render(receipt(result))
    assert "Lost coverage" not in text
    assert "Unscored: 1 `parser, code_fence`" in text


def test_part_of_a_suite_claims_no_figures_and_is_set_against_the_same_part():
    result = receipts.same(whole=False)
    del result.card.rows[1]
    text = render(receipt(result))
    assert "there are no totals" in text
    assert "%" not in text
    assert "→" not in text


def test_changed_cases_are_capped_with_the_lost_ones_first():
    before = [row(f"c{n}") for n in range(5000)]
    after = [*(row(f"c{n}", 0.0) for n in range(4999)), receipts.unscored("c4999")]
    text = render(receipt(suite("large", after, before)))
    assert re.findall(r"^\| `(c\d+)`", text, re.M) == ["c4999", *(f"c{n}" for n in range(19))]
    assert "Not shown: 4,980 changed cases." in text


def test_long_outputs_are_shown_from_where_they_part():
    text = render(
        receipt(suite("s", [row("a", output="x" * 300 + " new")], [row("a", output="x" * 300 + " old")]))
    )
    assert re.search(r'`…x+ old"` \| `…x+ new"`', text)


@pytest.mark.parametrize("size", [30, 300, 900])
def test_a_large_run_loses_detail_and_keeps_every_verdict(size):
    rows = [row(f"{n}" + "😀" * 70, output="😀" * 70) for n in range(25)]
    model = suite("s", [r.model_copy(update={"output": "x"}) for r in rows], rows)
    suites = [
        model.model_copy(update={"card": model.card.model_copy(update={"name": f"suite{n}"})})
        for n in range(size)
    ]
    text = render(receipt(*suites, receipts.missed()))
    assert len(text.encode()) < 65_536
    assert "Shortened to fit" in text
    assert all("**changed**" in line_with(text, f"`suite{n}`") for n in range(size))
    assert "**no verdict**" in line_with(text, "`digest`")


def test_more_names_than_fit_are_still_counted():
    text = render(receipt(*(receipts.orphan(f"{n}" + "😀" * 100) for n in range(1200))))
    assert len(text.encode()) < 65_536
    assert "**orphaned** (1,200)" in text


def parsed(text):
    """The document's structure, and its text outside code, which is what GitHub searches for links."""
    structure, plain = [], []
    for block in GITHUB.parse(text):
        structure.append(block.type)
        for token in block.children or []:
            if token.type == "text":
                plain.append(token.content)
            elif token.type != "code_inline":
                structure.append(token.type)
    return structure, " ".join(plain)


PIECES = [
    *("<img src=x>", "</table>", "<!--", "[a](http://example.com)", "![a](b)", "[^1]", "&#64;me"),
    *("https://example.com", "www.example.com", "a@example.com", "@octocat", "#12", "GH-12", "a/b#1"),
    *("deadbeef", "1234567", ":smile:", "$x$", "**", "_", "~~", "`", "```", "~~~", "|", "\\", "\\|"),
    *("\n", "\n\n", "\r", "\x1b[2J", "\u202e", "\ud83d", " ", "    ", "# ", "> ", "- ", "1. ", "---", "word"),
]


@settings(derandomize=True, database=None, deadline=None, max_examples=60)
@given(st.lists(st.sampled_from(PIECES), min_size=1, max_size=8).map("".join))
@example(" ".join(PIECES))
@example("@octocat #12 GH-12 deadbeef 1234567 :smile: www.example.com")
@example("`" * 500)
def test_text_from_users_and_models_changes_no_structure_and_links_nothing(said):
    text = render(receipts.saying(said))
    structure, plain = parsed(text)
    assert structure == parsed(render(receipts.saying("harmless")))[0]
    assert not re.search(r"[@#<`|\\]|GH-\d|://|www\.|:\w+:|\b[0-9a-f]{7,}\b", plain)
    assert not re.search("[\r\x1b\u202e]", text)
