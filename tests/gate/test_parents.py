"""A merge in a real git repository: comparing with its parents, and settling our files."""

import json

import pytest

from harness.baselines import journal, staging
from harness.baselines.baseline import read_baseline
from harness.cli.committing import resolve_accepted, resolve_accepted_vcr, writing_in_merge
from harness.gate.assemble import assemble
from harness.gate.job import Job
from harness.gate.parents.state import Merge
from harness.models import Request
from harness.report import markdown
from harness.settings import Project
from harness.store.cassettes import Cassettes
from harness.store.format import Recording, Take
from harness.upkeep import accept
from harness.upkeep.settle import settle_cassettes
from tests.support.runs import accepted, format_1, manifest, result, unscored, write_baseline

BASE, LEFT, RIGHT, JOINED = (result("a", output=text) for text in ("base", "left", "right", "joined"))
B, C = result("b"), result("c")
KEY, OTHER_KEY = "a" * 40, "b" * 40


@pytest.fixture
def ours(project):
    return Project.at(project.root)


def branches(project, write, base, left, right):
    """Commit what `write` makes of each, and stay on the branch `right`."""
    write(base)
    project.commit()
    for branch, content in (("left", left), ("right", right)):
        project.git("switch", "-c", branch, "main")
        write(content)
        project.commit(branch)


def baselines(project, ours, *sides):
    """Each side is a list of results, or None for no baseline."""

    def write(results):
        reason = f"as on {project.git('branch', '--show-current').stdout.strip()}"
        write_baseline(ours, results and accepted(*results, reason=reason))

    branches(project, write, *sides)


def run(ours, *results, **job):
    collected = manifest([each.case for each in results])
    if not results:
        collected.suites = []
    return assemble(Cassettes(ours), Job.new(**job), collected, results, searched=lambda _: True)


def run_accept(ours, *results):
    """Do what `accept` does after its replay, and return the receipt."""
    with writing_in_merge(ours) as merge:
        receipt = run(ours, *results, is_proved=True)
        accept.excuse_conflicts(ours, receipt)
        assert not receipt.all_problems()
        change = accept.journal_for(Cassettes(ours), receipt, [], "joined")
        journal.commit(ours, change)
        resolve_accepted(merge, receipt, change)
    return receipt


def refs(receipt):
    return [parent.ref for parent in receipt.suites[0].parents]


@pytest.mark.parametrize(
    ("commands", "other"),
    [
        (["merge left"], "MERGE_HEAD"),
        (["-c merge.conflictStyle=diff3 merge left"], "MERGE_HEAD"),
        (["rebase left"], "REBASE_HEAD"),
        (["cherry-pick left"], "CHERRY_PICK_HEAD"),
        (["merge --squash left"], "the other side"),
        (["reset main", "stash -u", "switch left", "stash pop"], "the other side"),
    ],
)
def test_every_way_of_joining_is_compared_with_both_sides_and_settled(project, ours, commands, other):
    baselines(project, ours, [BASE], [LEFT], [RIGHT])
    for command in commands:
        project.git(*command.split())
    assert run(ours, JOINED).exit_code == 3
    receipt = run_accept(ours, JOINED)
    assert refs(receipt) == ["HEAD", other]
    assert all(parent.comparison.differs == ["outputs"] for parent in receipt.suites[0].parents)
    assert not Merge.of(ours).unmerged
    assert run(ours, JOINED).exit_code == 0


def test_a_project_in_a_folder_of_a_linked_worktree_is_settled_and_can_be_put_back(project, tmp_path):
    baselines(project, Project.at(project.root / "service"), [BASE], [LEFT, B], [RIGHT])
    linked = tmp_path / "linked"
    project.git("worktree", "add", "-b", "joined", str(linked), "right")
    project.git("-C", str(linked), "merge", "left")
    inner = Project.at(linked / "service")
    assert refs(run_accept(inner, JOINED, result("b", output="other"))) == ["HEAD", "MERGE_HEAD"]
    assert not Merge.of(inner).unmerged
    assert project.git("-C", str(linked), "merge", "--abort").code == 0
    assert project.git("-C", str(linked), "status", "--porcelain").stdout == ""


def test_a_conflict_with_no_markers_is_no_pass_and_leaves_something_to_accept(project, ours):
    project.write(".gitattributes", "baselines/** binary\n")
    baselines(project, ours, [BASE], [LEFT], [RIGHT])
    project.git("merge", "left")
    [problem] = run(ours, RIGHT).all_problems()
    assert (
        "is in conflict in git. Once no recording is missing, write it anew: harness accept"
        in problem.message
    )
    [suite] = run_accept(ours, RIGHT).suites
    assert (suite.verdict, suite.baseline.reason) == ("changed", "as on left")
    assert read_baseline(ours, "demo").reason == "joined"


@pytest.mark.parametrize(
    ("left", "right", "now"),
    [([B], [RIGHT, B], [B]), ([LEFT, B], [B], [LEFT, B]), (None, [RIGHT, B], []), ([LEFT, B], None, [])],
    ids=["their case is gone", "our case is gone", "their suite is gone", "our suite is gone"],
)
def test_what_one_side_changed_and_the_other_deleted_is_settled(project, ours, left, right, now):
    baselines(project, ours, [BASE, B], left, right)
    assert project.git("merge", "left").code == 1
    assert run(ours, *now).exit_code == 3
    run_accept(ours, *now)
    assert not Merge.of(ours).unmerged
    assert run(ours, *now).exit_code == 0


def test_baselines_of_format_1_are_settled(project, ours):
    def write(case):
        project.write("baselines/demo.json", format_1(accepted(case)))

    branches(project, write, BASE, LEFT, RIGHT)
    project.git("merge", "left")
    assert refs(run_accept(ours, JOINED)) == ["HEAD", "MERGE_HEAD"]
    assert (Merge.of(ours).unmerged, run(ours, JOINED).exit_code) == ({}, 0)


def test_a_baseline_of_a_later_release_is_not_written_over(project, ours):
    def write(version):
        project.write("baselines/demo.json", json.dumps({"harness_baseline": version}))

    branches(project, write, 2, 3, 4)
    project.git("merge", "left")
    receipt = run(ours, JOINED)
    accept.excuse_conflicts(ours, receipt)
    assert "upgrade replay-harness" in receipt.all_problems()[0].message


def test_a_damaged_parent_does_not_stop_the_merge_that_mends_it(project, ours):
    def write(side):
        if side == "whole":
            project.write("baselines/demo.json", format_1(accepted(BASE)))
        project.write(f"{side}.txt", "")

    project.write("baselines/demo.json", '{"harness_baseline": 1}')
    branches(project, write, "base", "whole", "other")
    project.git("merge", "--no-commit", "left")
    receipt = run(ours, BASE)
    assert (refs(receipt), receipt.exit_code) == (["MERGE_HEAD"], 0)
    assert "Not compared with HEAD" in receipt.suites[0].remarks[0]


def test_coverage_that_only_the_other_parent_had_is_not_lost_unasked(project, ours):
    baselines(project, ours, [BASE, B], [LEFT, B], [unscored("a"), B])
    project.git("merge", "left")
    receipt = run(ours, unscored("a"), B)
    accept.excuse_conflicts(ours, receipt)
    [refusal] = accept.refusals(receipt, allow_unscored=False)
    assert "newly has no score for 1 of 2" in refusal


def test_the_parent_that_it_is_worse_than_decides(project, ours):
    def scoring(score, output):
        return [result(f"{number}", scores={"m": score}, output=output) for number in range(12)]

    baselines(project, ours, scoring(0.0, "base"), scoring(1.0, "left"), scoring(0.0, "right"))
    project.git("merge", "left")
    receipt = run_accept(ours, *scoring(0.0, "right"))
    assert receipt.suites[0].comparison.decision == "worse"
    assert "| `MERGE_HEAD` | `m` | 100.0% | 0.0% |" in markdown.render(receipt)


def test_a_merge_with_no_conflict_is_compared_with_both_until_it_is_accepted(project, ours):
    baselines(project, ours, [BASE], [BASE, B], [BASE, C])
    project.git("merge", "--no-commit", "left")
    receipt = run(ours, BASE, B, C)
    assert (refs(receipt), receipt.exit_code) == (["HEAD", "MERGE_HEAD"], 0)
    project.commit()
    assert refs(run(ours, BASE, B, C)) == []
    assert refs(run_accept(ours, JOINED, B, C)) == ["HEAD^1", "HEAD^2"]
    assert refs(run_accept(ours, JOINED, B, C)) == []


def test_markers_that_were_added_or_committed_are_still_compared_with_both(project, ours):
    baselines(project, ours, [BASE], [LEFT], [RIGHT])
    project.git("merge", "left")
    project.git("add", "-A")
    assert (refs(run(ours, JOINED)), run(ours, JOINED).exit_code) == (["HEAD", "MERGE_HEAD"], 3)
    project.commit()
    assert refs(run_accept(ours, JOINED)) == ["HEAD^1", "HEAD^2"]


def test_nothing_is_written_over_while_git_refuses_to_name_the_parents(project, ours, monkeypatch):
    baselines(project, ours, [BASE], [LEFT], [RIGHT])
    project.git("merge", "left")
    monkeypatch.setenv("GIT_TEST_ASSUME_DIFFERENT_OWNER", "1")
    receipt = run(ours, JOINED)
    accept.excuse_conflicts(ours, receipt)
    assert receipt.exit_code == 3
    assert "dubious ownership" in receipt.warnings[0]


def record(ours, key, prompt, *replies):
    """Write a recording with a sample for each reply."""
    takes = [
        Take(recorded_at="2026-01-01T00:00:00Z", status=200, sample=sample, text=[reply])
        for sample, reply in enumerate(replies)
    ]
    request = Request("POST", "https://api.example.com/v1/chat", {}, json.dumps({"q": prompt}).encode())
    folder(ours).write(key, Recording(harness_recording=2, takes=takes), request)


def folder(ours):
    return Cassettes(ours).folder(ours.folder("demo"))


def replies(ours, key):
    return [take.content.decode() for take in folder(ours).read(key).takes]


@pytest.mark.parametrize(
    ("commands", "kept"),
    [([], ["right", "more"]), (["add -A"], ["right", "more"]), (["checkout --theirs ."], ["left", "more"])],
)
def test_a_request_of_both_sides_keeps_one_reply_and_every_sample(project, ours, commands, kept):
    def write(said):
        if said:
            record(ours, KEY, "hi", *said)

    branches(project, write, [], ["left", "more"], ["right"])
    for command in ["merge left", *commands]:
        project.git(*command.split())
    assert settle_cassettes(Merge.of(ours)).one_sided == [f"cassettes/demo/{KEY}.json"]
    assert (replies(ours, KEY), Merge.of(ours).unmerged) == (kept, {})
    assert project.git("merge", "--abort").code == 0


def test_recordings_that_git_takes_for_renames_each_keep_their_own_reply(project, ours):
    def write(side):
        for path in project.recordings():
            path.unlink()
        record(ours, side * 40, "hi", side)

    branches(project, write, "a", "b", "c")
    assert "rename/rename" in project.git("merge", "left").text
    assert settle_cassettes(Merge.of(ours)).one_sided == []
    assert {name: replies(ours, name) for name in folder(ours).names()} == {"b" * 40: ["b"], "c" * 40: ["c"]}
    assert not Merge.of(ours).unmerged


def test_a_recording_that_git_takes_for_the_one_it_replaced_does_not_swallow_it(project, ours):
    def write(side):
        for path in project.recordings():
            path.unlink()
        record(ours, OTHER_KEY if side == "replaced" else KEY, "hi", side)

    branches(project, write, "base", "asked again", "replaced")
    project.git("merge", "left")
    settle_cassettes(Merge.of(ours))
    assert (replies(ours, KEY), replies(ours, OTHER_KEY)) == (["asked again"], ["replaced"])


def test_a_part_that_one_side_pruned_comes_back_if_the_other_needs_it(project, ours):
    def write(side):
        if side == "base":
            record(ours, KEY, "long " * 300, "a")
            record(ours, "c" * 40, "unneeded " * 300, "c")
        elif side == "pruned":
            project.git("rm", "-r", "cassettes")
        else:
            record(ours, OTHER_KEY, "long " * 300, "b")

    branches(project, write, "base", "pruned", "added")
    project.git("merge", "--no-commit", "left")
    settle_cassettes(Merge.of(ours))
    assert b"long long" in folder(ours).request(OTHER_KEY).body
    assert len(project.files("cassettes/demo/parts")) == 1


def test_notes_are_settled_and_other_programs_files_are_left(project, ours):
    others = ["baselines/model.json", "cassettes/demo/test_it.yaml", "cassettes/demo/traces/other.json"]
    uses, proof = "cassettes/demo/traces/answered/a.json", f"cassettes/demo/unproved/{'0' * 16}"
    count = f"cassettes/demo/tests/{'0' * 16}.json"

    def write(side):
        for name in others:
            project.write(name, json.dumps(side))
        project.write(uses, json.dumps({"uses": [{"step": side, "asked_by": "a", "reply": ""}]}))
        project.write(proof, json.dumps({"state": side}))
        project.write(count, json.dumps({"calls": len(side)}))
        write_baseline(ours, accepted(result(side)), "demo.other")
        staging.write_stage(ours, "demo", fresh=False)
        write_baseline(ours, None, "demo.other")

    branches(project, write, "base", "failed", "waiting")
    project.git("merge", "left")
    assert settle_cassettes(Merge.of(ours)).one_sided == [count]
    assert Merge.of(ours).users_files == list(Merge.of(ours).unmerged) == others
    files = project.files("cassettes")
    assert [use["step"] for use in json.loads(files[uses])["uses"]] == ["failed", "waiting"]
    assert json.loads(files[proof]) == {"state": "failed"}
    assert staging.read_stage(ours, "demo")


def test_the_first_reason_for_accepting_vcrpy_requests_is_settled(project, ours):
    branches(project, lambda side: project.write("baselines/_vcr/gate.json", side), "1", "2", "3")
    project.git("merge", "left")
    resolve_accepted_vcr(project.root)
    assert (project.files("baselines"), Merge.of(ours).unmerged) == ({"baselines/_vcr/gate.json": b"3"}, {})
