"""A judge's calls are named as its own: on the page, in `show` and in Sentry."""

import pytest
from playwright.sync_api import expect

from harness.report.case_details import case_details
from harness.report.sentry.spans import Trace
from tests.support.judged_project import add_a_bug, keep_only_totals, prepare


def report(project, *arguments):
    project.harness("report", "demo", *arguments)
    return (project.root / "harness-report.html").read_text(encoding="utf-8")


def test_the_page_shows_a_pending_judge_and_then_its_call_as_no_edit_to_the_app(visit, project):
    prepare(project)
    add_a_bug(project, "ab")
    page = visit(report(project))
    expect(page.locator(".lede").last).to_contain_text("this is your code. The judge polite is pending.")
    expect(page.locator(".metric", has_text="polite").locator(".figure").last).to_have_text("pending")
    expect(page.locator(".next")).to_contain_text("harness rebuild demo")

    project.harness("rebuild", "demo")
    for has_only_totals in (False, True):
        if has_only_totals:
            keep_only_totals(project)
        page = visit(report(project, "--staged"))
        expect(page.locator(".usage")).to_contain_text("judge's cost")
        expect(page.locator("section.suite .edit")).to_have_count(0)
        page.locator(".cases tbody a").first.click()
        own, judges = page.locator("dialog .call").all()
        expect(own).not_to_contain_text("changed")
        expect(judges.locator("summary").first).to_contain_text("by the judge polite")
        expect(judges.locator("summary").first).to_contain_text("the judge's request changed")
        expect(page.locator("dialog")).not_to_contain_text("set aside")


@pytest.fixture
def graded(story):
    def grade(case, output):
        return bool(story.ask(output, system="Grade it."))

    story.accept(lambda: story.ask("Hello."), metrics=[grade])
    return story.run(lambda: story.ask("Hello.") + "!", metrics=[grade])


def test_show_names_the_judges_call_and_marks_no_divergence_in_it(graded):
    [suite] = graded.suites
    shown = case_details(suite, suite.card.rows[0])
    assert "by the judge grade" in shown
    assert "changed in the judge's request:" in shown
    assert "; the judge: 1 call" in shown
    assert "divergence" not in shown


def test_sentry_tells_a_judges_span_from_the_apps(graded):
    calls = [span["attributes"] for span in Trace(graded, str).spans if span["name"].startswith("chat")]
    assert [call.get("harness.judge") for call in calls] == [None, "grade"]
