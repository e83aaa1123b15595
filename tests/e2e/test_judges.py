"""A judge hides no change of the app's, is never green while pending, and has its own bill."""

import pytest

from tests.support.judged_project import POLITE, add_a_bug, keep_only_totals, prepare

LENIENT = """
def lenient(case, output):
    try:
        ask(output, model="gpt-4.1")
    except BaseException:
        pass
    return 1

twin = harness.metric(lenient, name="twin")
"""


def test_a_code_bug_is_a_change_and_the_judge_is_pending_until_a_rebuild(project):
    project.cases(*"abcdefgh")
    prepare(project, f"harness.metric({POLITE}, floor=0.5), correct")
    add_a_bug(project, "abcdefg")

    checked = project.check("--markdown", "summary.md", "--receipt", "run.json", code=1)
    suite = checked.suite
    assert (suite["verdict"], suite["differs"], suite["pending"]) == ("changed", ["outputs"], ["polite"])
    assert (suite["decision"], suite["lost"], suite["covered"]) == ("pending", [], 8)
    correct, polite = suite["metrics"]["correct"], suite["metrics"]["polite"]
    assert (correct["value"], correct["decision"]) == (0.125, "worse")
    assert (polite["value"], polite["paired"], polite["breach"], polite["lost"]) == (None, None, None, 0)
    assert "| `polite` | 100.0% (8/8) | pending |" in (project.root / "summary.md").read_text()

    said = project.pytest("-n", "2", code=1).stdout
    assert "this is your code. The judge polite is pending." in said
    assert "Decision: pending. polite has no scores yet. But correct is worse." in said
    assert "(about 7 calls):  harness rebuild demo" in said
    assert "7 failed, 1 passed" in said
    assert "No verdict" not in said

    files = project.files("baselines")
    assert "a pending judge cannot be accepted" in project.accept("--allow-unscored", code=1).stdout
    assert project.files("baselines") == files
    assert "no verdict on the whole" in project.harness("diff", "demo", "run.json", code=2).text

    assert "The app: 0 calls, cost $0.00. The judge: 7 calls" in project.harness("rebuild", "demo").stdout
    project.accept()
    assert project.check().suite["metrics"]["polite"]["value"] == 1


def test_a_stage_that_the_code_has_moved_on_from_is_not_promoted(project):
    prepare(project)
    add_a_bug(project)
    project.harness("rebuild", "demo")
    project.edit("tests/test_demo.py", "'!'", "'?'")
    files = project.files("baselines") | project.files("cassettes")
    assert "a pending judge cannot be accepted" in project.accept(code=1).stdout
    assert project.files("baselines") | project.files("cassettes") == files


def test_metrics_that_swallow_the_miss_are_pending_and_every_sample_is_still_scored(project):
    prepare(project, "lenient, twin, correct", top=LENIENT, options="samples=2")
    keep_only_totals(project)
    add_a_bug(project)
    result = project.check(code=1)
    assert (result.suite["pending"], result.suite["differs"]) == (["lenient", "twin"], ["outputs"])
    assert result.cases["a"]["scores"] == {"lenient": None, "twin": None, "correct": 0}
    assert result.cases["a"]["output"] == ["A!", "A!"]


def test_shards_that_each_see_a_part_are_merged_into_a_change(project):
    prepare(project)
    add_a_bug(project)
    project.edit("tests/test_demo.py", "Is it polite?", "Is it kind?")
    codes = [project.check("--shard", f"{n}/2", "--receipt", f"{n}.json", code=None).code for n in (1, 2)]
    assert sorted(codes) == [1, 3]
    said = project.harness("check", "--merge", "1.json", "2.json", code=1).stdout
    assert "The judge polite is pending." in said
    assert "no recording for the judge polite in 2 cases" in said
    assert (
        "model has changed, or its recordings are gone: the case and its output are as before in b." in said
    )


def test_a_corrected_label_names_the_judge_which_can_be_told_not_to_see_it(project):
    prepare(project)
    project.edit("fixtures/cases.jsonl", '"A"', '"Z"')
    said = project.harness("check", code=3).stdout
    assert "Only the requests of the judge polite have no recording, in 1 case." in said
    assert "see_expected=False" in said

    prepare(project, "correct, " + POLITE.replace("name=", "see_expected=False, name="))
    project.edit("fixtures/cases.jsonl", '"Z"', '"A"')
    suite = project.check(code=1).suite
    assert (suite["differs"], suite["pending"], suite["metrics"]["polite"]["value"]) == (["cases"], [], 1)


def test_a_dearer_model_shows_in_the_apps_cost_and_not_in_the_judges(project):
    prepare(project)
    suite = project.check().suite
    assert (suite["calls"], suite["judge_calls"]) == (4, 2)
    assert (suite["cost"], suite["judge_cost"]) == pytest.approx((0.00516, 0.0048))

    project.edit("app.py", "gpt-4o-mini", "gpt-4o")
    planned = project.harness("rebuild", "demo", "--plan").stdout
    assert "  the app: 2 calls, $0.005" in planned
    assert "  the judge: 2 calls, $0.0048" in planned
    said = project.harness("rebuild", "demo").stdout
    assert "calls 2, tokens 2,100, cost $0.00036 -> $0.006," in said
    assert "judge's calls 2, judge's cost $0.0048\n" in said


def test_a_baseline_with_only_totals_is_green_and_is_compared_by_its_total(project):
    prepare(project)
    keep_only_totals(project)
    assert "cost $0.00036, judge's cost $0.0048." in project.harness("check").stdout
    project.edit("app.py", "gpt-4o-mini", "gpt-4o")
    said = project.harness("rebuild", "demo").stdout
    assert "tokens 2,100, cost $0.006," in said
    assert "judge's cost $0.0048, cost with the judge $0.0052 -> $0.01\n" in said


def test_an_async_judge_that_hangs_on_its_miss_leaves_the_next_case_alone(project):
    hanging = """
        async def judge(case, output):
            answers = asyncio.Queue()
            async def work():
                await answers.put(await ask_async("judge " + output))
            task = asyncio.create_task(work())
            return bool(await answers.get())
        """
    body = "await asyncio.sleep(0.05)\nreturn await ask_async(case.input)"
    project.suite(body, head="async def demo(case)", metrics="judge, correct", top=hanging)
    project.prepare()
    project.edit(
        "tests/test_demo.py", "ask_async(case.input)", "ask_async(case.input) + '!' * (case.id == 'a')"
    )
    checked = project.check(code=1)
    assert (checked.suite["pending"], checked.cases["b"]["status"]) == (["judge"], "scored")


def test_a_metric_that_reads_a_pending_judges_verdict_is_pending_too(project):
    sharing = """
        VERDICTS = {}
        def polite(case, output):
            VERDICTS[case.id] = ask("judge " + output)
            return True
        def brief(case, output):
            return len(VERDICTS[case.id]) < 20
        """
    project.suite(metrics="polite, brief, correct", top=sharing)
    project.prepare()
    project.edit("tests/test_demo.py", "return ask(case.input)", "return ask(case.input) + '!'")
    suite = project.check(code=1).suite
    assert (suite["pending"], suite["lost"], suite["metrics"]["correct"]["value"]) == (
        ["polite", "brief"],
        [],
        0,
    )
