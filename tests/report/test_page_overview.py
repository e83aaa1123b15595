"""The page's first screen, its table of cases, and finding one's way in it."""

import re

import pytest
from playwright.sync_api import expect

from harness.suites.results.result import MarkedTest
from tests.support import receipts
from tests.support.receipts import compared, dropping, receipt, row, suite


def case_ids(page):
    return page.locator(".cases tbody a")


@pytest.mark.parametrize("phone", [False, True])
def test_the_first_screen_has_the_rebuild_the_decision_and_a_failed_test(visit, phone):
    test = MarkedTest(id="test_app.py::test_refuses", suite="app", outcome="failed", message="assert 1 == 2")
    page = visit(receipt(dropping(20, 40, from_stage=True), tests=[test]), phone=phone)
    for said in ("Rebuild: changed", "test_refuses", "Worse. correct moves", "fell in 20 cases"):
        expect(page.locator("header").get_by_text(said)).to_be_in_viewport(ratio=1)


def test_a_move_under_the_cutoff_leads_to_its_cases_with_the_worst_first(visit):
    page = visit(receipt(dropping(28, 2000)))
    expect(page.locator("header .move")).to_contain_text("correct -1.0 pts")
    page.locator("header").get_by_role("link", name="fell in 28 cases").click()
    expect(page.get_by_role("status")).to_have_text("1 to 25 of 28")
    expect(case_ids(page)).to_have_text([f"case-{1999 - n}" for n in range(25)])
    expect(case_ids(page).first).to_be_in_viewport()


def test_a_metrics_heading_sorts_by_it_and_then_in_reverse(visit):
    rows = [row("a", 0.5), row("b", 1.0), row("c", 0.0)]
    page = visit(receipt(suite("s", rows, rows)))
    for order in ("cab", "bac"):
        page.get_by_role("button", name="correct").click()
        expect(case_ids(page)).to_have_text(list(order))


def test_an_unclear_move_is_not_called_worse(visit):
    page = visit(receipt(dropping(2, 12)))
    expect(page.locator(".worse, .better")).to_have_count(0)
    expect(page.locator("header")).not_to_contain_text(re.compile("worse|better", re.IGNORECASE))
    expect(page.locator(".metric", has_text="correct")).to_contain_text("No detectable difference.")


def test_a_run_that_stopped_early_has_moves_and_no_figures(visit):
    before = [row(f"case-{n}") for n in range(200)]
    stopped = compared("s", [row(f"case-{n}", 0.0) for n in range(30)], before, "stopped", from_stage=True)
    page = visit(receipt(stopped))
    expect(page.locator(".decision")).to_contain_text("clear after 30 cases")
    expect(page.locator(".metric.worse")).to_contain_text("-100.0 pts, worse")
    expect(page.locator(".figure, .dots")).to_have_count(0)
    expect(page.locator(".next code")).to_have_text("harness rebuild s")


def test_the_runs_warnings_are_shown(visit):
    page = visit(receipt(receipts.same(), warnings=["A prompt holds today's date."]))
    expect(page.get_by_text("A prompt holds today's date.")).to_be_in_viewport()


def test_a_case_whose_recordings_alone_are_new_is_not_changed(visit):
    after = [row("a", recordings=["x:2"]), row("b", 0.0, recordings=["y:2"])]
    page = visit(receipt(compared("s", after, [row("a", recordings=["x:1"]), row("b", recordings=["y:1"])])))
    page.get_by_role("link", name="1 case changed").click()
    expect(case_ids(page)).to_have_text(["b"])


def test_unknown_tokens_are_not_zero(visit):
    page = visit(receipt(suite("s", [row("a", input_tokens=0, output_tokens=0, uncounted=1)])))
    expect(page.locator(".cases tbody td").last).to_have_text("unknown")


@pytest.mark.parametrize(("score", "shown"), [(1, "1"), (True, "100.0%"), (1.0, "100.0%")])
def test_a_count_that_happens_to_be_1_is_no_percentage(visit, story, score, shown):
    def tools(case, output):
        return score

    page = visit(story.run(lambda: "Done.", metrics=[tools]))
    expect(page.locator(".figure")).to_have_text(f"{shown}1/1")


def test_variants_are_compared_case_by_case(visit):
    scores = {"x": 1.0, "y": 0.0, "z": 1.0}
    variants = [suite(f"s.{n}", [row("a"), row("b", score, output=f"by {n}")]) for n, score in scores.items()]
    page = visit(receipt(*variants))
    expect(page.locator(".ranking tbody td:nth-child(2)")).to_have_text(["s.x", "s.z", "s.y"])
    page.get_by_role("link", name="The cases on which they disagree").click()
    page.locator(".cases").first.locator("tbody a").click()
    expect(page.locator(".each-variant pre")).to_have_text(["by x", "by y", "by z"])
    page.locator("dialog").get_by_role("link", name="s.y").click()
    expect(page.locator("dialog .output pre")).to_have_text("by y")


def test_a_reload_keeps_the_filter_the_page_and_the_open_case(visit):
    page = visit(receipt(dropping(60, 100)))
    page.get_by_label("Show").select_option("correct fell")
    page.get_by_label("Filter cases").fill("case")
    page.get_by_role("button", name="Next").click()
    case_ids(page).first.click()
    page.reload()
    expect(page.locator("#case-title")).to_have_text("case-74")
    page.get_by_role("button", name="Close").click()
    expect(page.get_by_role("status")).to_have_text("26 to 50 of 60")
    expect(page.get_by_label("Filter cases")).to_have_value("case")


def test_back_closes_the_case_and_then_undoes_the_filter(visit):
    page = visit(receipt(dropping(3, 10)))
    page.locator("header").get_by_role("link", name="fell in 3 cases").click()
    case_ids(page).first.click()
    page.go_back()
    expect(page.locator("dialog")).to_be_hidden()
    expect(case_ids(page)).to_have_count(3)
    page.go_back()
    expect(case_ids(page)).to_have_count(10)
    expect(page.locator("h1")).to_be_in_viewport()


@pytest.mark.parametrize(
    ("link", "said"),
    [("#suite=steady&case=gone", "no case “gone”"), ("#suite=gone&case=a", "no suite “gone”")],
)
def test_a_link_to_what_is_not_there_says_so(visit, link, said):
    page = visit(receipt(receipts.same()), link)
    expect(page.locator("dialog")).to_contain_text(said)
    page.get_by_role("button", name="Close").click()
    expect(page.locator("dialog")).to_be_hidden()


def test_close_stays_in_reach_on_a_phone(visit):
    page = visit(receipt(receipts.changed()), "#suite=triage&case=case-9", phone=True)
    page.get_by_text("json.loads(reply)").scroll_into_view_if_needed()
    expect(page.locator("#case-title")).not_to_be_in_viewport()
    expect(page.get_by_role("button", name="Close")).to_be_in_viewport(ratio=1)


@pytest.mark.parametrize(("word", "found"), [("Marmalade", ["a"]), ("chutney", [])])
def test_a_search_finds_a_word_of_the_prompt(visit, story, word, found):
    page = visit(story.run(lambda: story.ask("Hello.", system="You sell marmalade.")))
    page.get_by_label("Filter cases").fill(word)
    expect(case_ids(page)).to_have_text(found)
