"""A judge's agreement on the page, and labelling there."""

import json
from pathlib import Path

import pytest
from playwright.sync_api import expect

from tests.support.labelled import judged_row, label_for, labelled, suite_with, with_judge
from tests.support.receipts import receipt


@pytest.fixture(autouse=True)
def _forget_scores(tab):
    yield
    tab.evaluate("localStorage.clear()")


def download(page, within):
    with page.expect_download() as started:
        page.locator(within).get_by_role("button", name="Download labels").click()
    return started.value


def downloaded(page, within):
    return json.loads(Path(download(page, within).path()).read_text(encoding="utf-8"))["suites"]["demo"]


def test_labels_leave_the_page_tied_to_the_outputs_that_it_showed(visit, project):
    with_judge(project)
    project.harness("report")
    page = visit((project.root / "harness-report.html").read_text(encoding="utf-8"))
    expect(page.locator("nav")).to_contain_text("kind is unchecked")
    page.get_by_role("button", name="Label cases").click()
    view = page.locator(".labeller")
    expect(view.locator("pre")).to_have_text(["a", "A", "A"])
    expect(view).not_to_contain_text("So it seems")
    for choice in ("Pass", "Fail", "Fail"):
        view.get_by_role("button", name=choice).click()
    page.reload()
    file = download(page, "main")
    file.save_as(project.root / file.suggested_filename)
    command = page.locator("main .take-away code").inner_text().split()

    project.cases("a", "b", {"id": "c", "input": "c", "expected": "edited"}, "d")
    assert "other outputs than there are here for c." in project.run(*command).stdout
    project.cases(*"abcd")
    agreement = project.check().suite["metrics"]["kind"]["agreement"]
    assert (agreement["n"], agreement["disagree"]) == (3, ["b"])
    project.harness("report")
    page = visit((project.root / "harness-report.html").read_text(encoding="utf-8"))
    expect(page.locator(".agreement")).to_contain_text("kappa 0.40")
    expect(page.locator(".take-away")).to_be_hidden()


def test_a_doubted_judge_is_on_the_first_screen_and_its_errors_open(visit):
    page = visit(receipt(labelled([(1, 0), (0, 1), (0, 0)])), phone=True)
    expect(page.locator("nav").get_by_text("no better than chance")).to_be_in_viewport()
    assert page.evaluate("document.documentElement.scrollWidth") <= 360
    page.locator(".agreement li", has_text="passes 1 of 2").get_by_role("link").click()
    expect(page.locator("#case-title")).to_have_text("c1")
    expect(page.locator(".scorer")).to_contain_text("The project's label is 0, by a person.")


def test_a_typed_score_is_checked_and_can_be_cleared(visit):
    page = visit(receipt(labelled([(None, 1)])), "#suite=demo&case=c0")
    field = page.get_by_label("Your score for correct")
    field.fill("4")
    field.press("Enter")
    expect(page.locator("dialog .take-away")).to_be_hidden()
    field.fill("0.25")
    field.press("Enter")
    field.fill("0.75")
    assert [each["score"] for each in downloaded(page, "dialog")] == [0.75]
    page.get_by_role("button", name="Clear").click()
    page.reload()
    expect(page.locator("dialog .take-away")).to_be_hidden()


def test_enter_moves_on_by_one_case(visit):
    page = visit(receipt(labelled([(None, 3), (None, 4), (None, 5)])))
    page.get_by_role("button", name="Label cases").click()
    page.get_by_label("Your score for correct").fill("2")
    page.keyboard.press("Enter")
    expect(page.locator(".labeller h2")).to_have_text("c1")
    assert [(each["case"], each["score"]) for each in downloaded(page, ".labeller")] == [("c0", 2)]


def test_a_waiting_score_is_not_offered_for_another_output(visit):
    page = visit(receipt(labelled([(None, 1)])), "#suite=demo&case=c0")
    page.get_by_role("button", name="Pass").click()
    page = visit(receipt(suite_with([judged_row("c0", 1, output="other")], [])))
    expect(page.locator(".take-away")).to_be_hidden()


def test_any_id_stays_text_and_comes_back_as_it_is(visit):
    row = judged_row("</script><img src=x>'$(id)\x1b\u202e", 1, output="<img src=y>")
    page = visit(receipt(suite_with([row], [])))
    page.get_by_role("button", name="Label cases").click()
    expect(page.locator(".labeller pre").last).to_have_text("<img src=y>")
    page.get_by_role("button", name="Fail").click()
    assert downloaded(page, ".labeller") == [label_for(row, 0).model_dump(exclude_none=True)]


def test_an_output_that_the_page_lacks_cannot_be_labelled(visit):
    page = visit(receipt(suite_with([judged_row("a", 1, output=None, output_digest="1")], [])))
    expect(page.locator(".labelling")).to_contain_text("without --receipt")
