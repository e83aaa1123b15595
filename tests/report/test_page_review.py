"""What a reviewer needs of the page to decide on a change, and of the other reports where they share it."""

import re

import pytest
from playwright.sync_api import expect

from harness.gate.receipt import Receipt
from harness.report import markdown, terminal
from harness.suites.results.scorecard import MetricOptions
from tests.support import receipts
from tests.support.receipts import compared, dropping, receipt, row, suite, unscored

CASE = "#suite=demo&case=a"
LONG = "Sort the ticket with care. " * 40


def case_ids(page):
    return page.locator(".cases tbody a")


def page_of(project, *arguments):
    project.harness("report", *arguments)
    return (project.root / "harness-report.html").read_text(encoding="utf-8")


def test_a_wrong_label_leads_to_its_line_and_once_corrected_explains_the_figure(visit, project):
    project.cases("a", {"id": "b", "input": "b", "expected": "b"})
    project.suite("return ask(case.input).replace('B', 'b')")
    project.prepare()
    project.suite()
    advice = visit(page_of(project), "#suite=demo&case=b").locator(".wrong-label code")
    steps = ["fixtures/cases.jsonl:2", "harness check demo", 'harness accept demo --reason "..."']
    expect(advice).to_have_text(steps)
    assert "correct its expected value" not in project.harness("check", code=1).stdout  # only code changed
    project.suite("return ask(case.input, seed=1)")
    assert "correct its expected value (b at fixtures/cases.jsonl:2)" in project.record().stdout
    project.suite()

    project.prepare()
    project.cases("a", "b")
    edit = 'the expected value was edited from "b" to "B"'
    why = "correct goes from 50.0% to 100.0% only because 1 expected value was edited"
    page = visit(page_of(project), phone=True)
    for said in (edit, why):
        expect(page.locator("header").get_by_text(said)).to_be_in_viewport(ratio=1)
    page.locator("header").get_by_role("link", name="b", exact=True).click()
    expect(page.locator(".labels pre")).to_have_text(["b", "B"])
    printed = project.harness("check", "--markdown", "summary.md", code=1).stdout
    for text in (printed, (project.root / "summary.md").read_text(encoding="utf-8").replace("`", "")):
        assert edit in text
        assert why in text


@pytest.mark.parametrize(
    ("after", "said"),
    [
        ([row("a"), row("b"), row("c", 0.0)], "only because 1 case was added"),
        ([row("a", 0.0), row("b", 0.0, case="other")], "partly because 1 case was edited"),
    ],
)
def test_other_changes_to_the_cases_explain_a_figure_too(after, said):
    assert said in terminal.render(receipt(compared("s", after, [row("a"), row("b")])))


def test_an_edit_that_moves_no_score_is_not_blamed_for_the_figure():
    result = compared("s", [row("a", 0.0), row("b", case="other")], [row("a"), row("b")])
    assert "because" not in terminal.render(receipt(result))


LOW = [row("a", 0.0), row("b", 0.0)]
HALF = [row("a"), unscored("b")]


def judged(after, before):
    result = compared("s", after, before or after)
    if before is None:
        result.baseline = None
    return result


@pytest.mark.parametrize(
    ("result", "word"),
    [
        (judged([row("a", 0.0, output="new"), LOW[1]], LOW), "below its floor"),
        (judged(LOW, None), "below its floor"),
        (judged([row("a", output="new"), HALF[1]], HALF), "1 of 2 cases is unscored"),
        (judged(HALF, None), "1 of 2 cases is unscored"),
        (judged(HALF, HALF), "1 of 2 cases is unscored"),
    ],
    ids=["changed, low", "new, low", "changed, unscored", "new, unscored", "same, unscored"],
)
def test_a_floor_or_a_loss_of_half_the_cases_is_said_first(visit, result, word):
    overview = visit(receipt(result), phone=True).locator(".overview")
    expect(overview.locator(".verdict").first).to_have_text(re.compile("past a limit|50% unscored"))
    expect(overview.locator("p").first).to_contain_text(word)
    for view in (terminal, markdown):
        assert word in view.render(receipt(result)).partition("Decision")[0].partition("###")[0]


@pytest.mark.parametrize("third", [None, "has no verdict"])
@pytest.mark.parametrize(("score", "listed"), [(1.0, []), (0.0, ["b"])])
def test_variants_disagree_only_where_those_with_a_verdict_differ(visit, third, score, listed):
    variants = [suite("s.x", [row("a"), row("b")]), suite("s.y", [row("a"), row("b", score)])]
    page = visit(
        receipt(*variants, *[receipts.missed("s.z")] * bool(third)), "#suite=s.x&show=variants+disagree"
    )
    expect(page.get_by_role("link", name="The cases on which they disagree")).to_have_count(len(listed))
    table = page.locator(".suite", has=page.get_by_role("heading", name="s.x")).locator(".cases tbody a")
    expect(table).to_have_text(listed)


def test_a_prompt_that_is_edited_after_its_rebuild_needs_another(visit, project):
    project.suite("return ask(ask(case.input) + '!')")
    project.prepare()
    project.edit("app.py", "one word", "two words")
    project.harness("rebuild", "demo")
    assert "harness accept demo" in project.harness("check", code=3).stdout

    project.edit("tests/test_demo.py", "'!'", "'?'")  # no case gets this far without the stage
    page = visit(page_of(project))
    expect(page.locator(".next code")).to_have_text("harness rebuild demo")
    assert "harness accept" not in project.harness("check", code=3).stdout

    project.edit("app.py", "two words", "three words")
    project.pytest(code=3)
    kept = Receipt.model_validate(project.receipt())
    for view in (terminal, markdown):
        assert "harness rebuild demo" in view.render(kept)
        assert "harness accept" not in view.render(kept)


@pytest.mark.parametrize("phone", [False, True])
def test_an_edit_with_no_recording_is_on_the_first_screen_of_many_suites(visit, phone):
    suites = [*(receipts.missed(f"missed{n}") for n in range(20)), receipts.same()]
    edit = visit(receipt(*suites), phone=phone).locator(".wide-edit")
    expect(edit).to_contain_text("in 20 cases of missed0")
    expect(edit.locator("ins")).to_have_text("id")
    expect(edit.locator("ins")).to_be_in_viewport(ratio=1)


def test_a_recorded_edit_deep_in_a_prompt_is_on_the_first_screen_of_many_suites(visit, story):
    story.accept(lambda: story.ask("Hello.", system=f"{LONG}Be brief. {LONG}"))
    run = story.run(lambda: story.ask("Hello.", system=f"{LONG}Be thorough. {LONG}"))
    run.suites += [receipts.changed(f"a{n}") for n in range(20)]
    words = visit(run, phone=True).locator("header del, header ins")
    expect(words).to_have_text(["brief", "thorough"])
    expect(words.last).to_be_in_viewport(ratio=1)


@pytest.mark.parametrize(
    ("tools", "result", "finding", "turn"),
    [
        (["read", "search", "search", "search"], "It is not here.", "tool_loop", 4),
        (["read"], "The order was [output truncated]", "tool_output_truncated", 1),
    ],
)
def test_a_findings_link_opens_the_turn_that_shows_the_result(visit, story, tools, result, finding, turn):
    story.script(*tools)
    page = visit(story.run(lambda: story.agent(result=result)), CASE, phone=True)
    page.get_by_role("button", name=f"at turn {turn}").click()
    opened = page.locator(".call[open]")
    expect(opened.locator(".mark")).to_have_text(finding)
    expect(opened.locator("summary").first).to_be_focused()
    expect(opened.get_by_text(result, exact=True)).to_be_in_viewport()


def test_the_keyboard_follows_a_link_to_the_cases(visit):
    page = visit(receipt(dropping(5, 10), receipts.same()))
    page.locator("header").get_by_role("link", name="fell in 5 cases").press("Enter")
    page.keyboard.press("Tab")
    expect(page.locator(".cases table :focus")).to_be_in_viewport()


def test_on_a_phone_that_link_shows_the_metrics_column_beside_the_ids(visit):
    result = dropping(5, 10)
    for name in ("mentions_no_competitor_by_name", "is_short_enough_for_a_text", "is_polite"):
        other = result.comparison.metrics[1].model_copy(update={"name": name})
        result.comparison.metrics.insert(0, other)
        result.card.metrics = {name: MetricOptions(), **result.card.metrics}
    page = visit(receipt(result), phone=True)
    page.locator("header").get_by_role("link", name="fell in 5 cases").click()
    first = page.locator(".cases tbody tr").first
    name, score = first.locator("th"), first.locator("td").nth(3)
    expect(score).to_have_text("1 → 0.1")
    for cell in (name, score):
        expect(cell).to_be_in_viewport(ratio=0.99)
    assert name.bounding_box()["x"] + name.bounding_box()["width"] <= score.bounding_box()["x"]


def test_a_search_finds_an_old_output(visit):
    result = compared("s", [row("a", output="jam"), row("b")], [row("a", output="Marmalade"), row("b")])
    page = visit(receipt(result))
    page.get_by_label("Filter cases").fill("marmalade")
    expect(case_ids(page)).to_have_text(["a"])
