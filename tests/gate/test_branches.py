"""Baselines in a real git repository: merging them, folding them, and reading them from a commit."""

import pytest

from harness.baselines import journal
from harness.baselines.baseline import read_baseline
from harness.baselines.files import case_file
from harness.cli.starting import init
from harness.errors import DamagedFile
from harness.gate import stored
from harness.gate.git import baselines_at
from harness.rewrite.secrets.scrub import Scrubber
from harness.settings import Project
from harness.store.cassettes import Cassettes
from harness.upkeep import accept
from tests.support.runs import accepted, format_1, judged, manifest, result, write_baseline

A, B, C = result("a"), result("b", tags=["new"], scores={"m": 0.0}), result("c", tags=["new"])


@pytest.fixture
def ours(project):
    return Project.at(project.root)


@pytest.fixture
def merge(project, ours):
    """Give a function that commits a baseline on each of two branches, merges them, and reads the result."""

    def merged(base, left, right):
        if isinstance(base, str):
            project.write("baselines/demo.json", base)
        else:
            write_baseline(ours, base)
        project.commit()
        for branch, baseline in (("left", left), ("right", right)):
            project.git("switch", "-c", branch, "main")
            write_baseline(ours, baseline)
            project.commit(branch)
        done = project.git("merge", "left")
        assert done.code == 0, done.text
        return read_baseline(ours, "demo")

    return merged


def summed(*results, **options):
    """Options for a suite whose metric has a custom aggregate."""
    cases = [each.case for each in results]
    return {"collected": manifest(cases, aggregate="sum"), "aggregates": {"demo": {"m": sum}}, **options}


@pytest.mark.parametrize("base", [accepted(A), format_1(accepted(A))], ids=["format 2", "format 1"])
def test_branches_that_each_add_a_case_merge_green_with_both_reasons(merge, base):
    baseline = merge(base, accepted(A, B, reason="add b"), accepted(A, C, reason="add c"))
    assert sorted(baseline.reason.split("; ")) == ["add b", "add c"]
    assert (baseline.figures, baseline.by_tag) == (accepted(A, B, C).figures, accepted(A, B, C).by_tag)
    assert judged(A, B, C, baseline=baseline).exit_code == 0


def test_branches_with_the_same_reason_and_figures_merge_green(merge):
    twin = result("d", tags=["new"])
    baseline = merge(accepted(A), accepted(A, C), accepted(A, twin))
    assert judged(A, C, twin, baseline=baseline).exit_code == 0


def test_a_note_does_not_speak_for_rows_that_came_without_theirs(ours):
    write_baseline(ours, accepted(A))
    write_baseline(ours, accepted(A, B))
    max(ours.baselines.glob("demo/reasons/*")).unlink()
    assert read_baseline(ours, "demo").figures == accepted(A, B).figures


def test_the_next_accept_follows_both_notes(merge, ours):
    merge(accepted(A), accepted(A, B, reason="add b"), accepted(A, C, reason="add c"))
    write_baseline(ours, accepted(B, C, reason="drop a"))
    assert read_baseline(ours, "demo").reason == "drop a"


def test_a_custom_aggregate_is_unknown_after_a_merge_until_it_is_accepted(merge, ours):
    baseline = merge(*(accepted(*cases, **summed(*cases)) for cases in ([A], [A, B], [A, C])))
    receipt = judged(A, B, C, **summed(A, B, C, baseline=baseline))
    assert (baseline.figures, receipt.exit_code) == ({}, 0)
    assert receipt.suites[0].comparison.unchecked == ["the figure of m"]
    journal.commit(ours, accept.journal_for(Cassettes(ours), receipt, [], "merged"))
    assert read_baseline(ours, "demo").figures["m"].value == 2


def test_a_ready_aggregate_is_derived_after_a_merge(merge):
    hit, miss, other = (
        result(name, counts={"m": counts})
        for name, counts in zip("abc", ([1, 0, 0], [0, 0, 2], [1, 0, 0]), strict=True)
    )
    sides = ([hit], [hit, miss], [hit, other])
    baseline = merge(
        *(
            accepted(*cases, collected=manifest([c.case for c in cases], aggregate="micro_recall"))
            for cases in sides
        )
    )
    assert baseline.figures["m"].value == 0.5


def test_a_metric_from_one_branch_does_not_go_ungated_on_a_case_from_the_other(merge):
    def without_metrics(*cases):
        return accepted(*(result(name, scores={}) for name in cases)).model_copy(
            update={"metrics": {}, "figures": {}}
        )

    baseline = merge(without_metrics("a"), accepted(A, **summed(A)), without_metrics("a", "b"))
    [suite] = judged(A, result("b"), **summed(A, B, baseline=baseline)).suites
    assert suite.comparison.words.startswith("The metric m is new to 1 case")


@pytest.fixture
def history(project, ours):
    """Format 1 at HEAD~1, and format 2 with one more case at HEAD."""
    project.write("baselines/demo.json", format_1(accepted(A)))
    project.write("baselines/model.json", "{}")
    project.write("baselines/shots/cases/1.json", "{}")
    project.commit()
    write_baseline(ours, accepted(A, B))
    project.commit()


@pytest.mark.usefixtures("history")
@pytest.mark.parametrize(
    "newer", ["demo", "HEAD", "HEAD:demo", "HEAD:baselines/demo.json", "baselines/demo.json"]
)
def test_diff_works_across_the_formats(ours, newer, monkeypatch):
    monkeypatch.chdir(ours.root)
    [suite], _ = stored.diff(ours, "HEAD~1:demo", newer)
    assert suite.comparison.words == "1 case added. No output changed."


@pytest.mark.usefixtures("history")
@pytest.mark.parametrize(("commit", "differs"), [("HEAD~1", ["cases"]), ("HEAD", [])])
def test_a_merge_base_may_have_either_format(ours, commit, differs):
    receipt = judged(A, B, baseline=read_baseline(ours, "demo"))
    stored.add_base(ours, receipt, "main", commit, {}, Scrubber())
    assert (receipt.suites[0].base.comparison.differs, receipt.removed_baselines) == (differs, [])


def test_every_reason_since_the_merge_base_is_shown(project, ours):
    write_baseline(ours, accepted(A, reason="first"))
    project.commit()
    write_baseline(ours, accepted(A, B, reason="add b"))
    write_baseline(ours, accepted(A, B, C, reason="add c"))
    receipt = judged(A, B, C, baseline=read_baseline(ours, "demo"))
    stored.add_base(ours, receipt, "main", "HEAD", {}, Scrubber())
    assert receipt.suites[0].baseline.reason == "add b; add c"


def test_accept_keeps_a_new_order_of_the_metrics(ours):
    def collected(*names):
        made = manifest("a")
        made.suites[0].metrics = dict.fromkeys(names, made.suites[0].metrics["m"])
        return made

    case = result("a", scores={"m": 1.0, "n": 1.0})
    write_baseline(ours, accepted(case, collected=collected("m", "n")))
    receipt = judged(case, collected=collected("n", "m"), baseline=read_baseline(ours, "demo"))
    journal.commit(ours, accept.journal_for(Cassettes(ours), receipt, [], "n leads"))
    assert list(read_baseline(ours, "demo").metrics) == ["n", "m"]


def test_a_project_below_the_top_of_its_repository_is_read_from_git(project):
    inner = Project.at(project.root / "service")
    write_baseline(inner, accepted(A, B), "demo.json")
    project.commit()
    assert baselines_at(inner, "HEAD") == {"demo.json": accepted(A, B)}


def test_damage_at_a_commit_is_named_with_it(project, ours):
    write_baseline(ours, accepted(A, B))
    (ours.baselines / "demo/usage" / case_file("a")).unlink()
    project.commit()
    with pytest.raises(DamagedFile, match=f"usage/{case_file('a')} at HEAD is missing"):
        baselines_at(ours, "HEAD")


def test_init_adds_no_suite_to_a_project_that_has_a_baseline(project, ours):
    write_baseline(ours, accepted(A))
    init(project.root)
    assert project.files("tests") == project.files("fixtures") == {}


@pytest.mark.parametrize(
    ("theirs", "folded"),
    [("-text", "set"), ("-linguist-generated", "unset"), ("linguist-generated=false", "false")],
)
def test_init_folds_recordings_that_have_a_line_already_unless_it_says_otherwise(project, theirs, folded):
    project.write(".gitattributes", f"cassettes/**/*.json {theirs}\n")
    project.git("init")
    init(project.root)
    said = project.git("check-attr", "linguist-generated", "cassettes/demo/parts/a.json").stdout
    assert said.endswith(f" {folded}\n")


def test_init_adds_to_the_first_releases_attributes_so_that_only_usage_folds(project, ours):
    old = "baselines/*.json text eol=lf\ncassettes/**/*.json text eol=lf linguist-generated merge=binary\n"
    project.write(".gitattributes", old)
    project.git("init")
    init(project.root)
    paths = write_baseline(ours, accepted(A))
    folded = [
        path
        for path in paths
        if project.git("check-attr", "linguist-generated", path).stdout.endswith(" set\n")
    ]
    assert folded == [f"baselines/demo/usage/{case_file('a')}"]
    assert (project.root / ".gitattributes").read_text().count("baselines/*.json") == 1
