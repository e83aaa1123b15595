"""The report as a reader meets it, in headless Chromium."""

import pytest
from playwright.sync_api import expect

from tests.support import receipts
from tests.support.receipts import receipt, row, suite


def case_ids(page):
    return page.locator(".cases tbody a")


def test_the_verdict_and_what_differs_are_on_the_first_screen(visit):
    page = visit(receipt(receipts.same(), receipts.changed()))
    expect(page.locator("h1")).to_have_text("Failed")
    first = page.locator(".overview").first
    expect(first).to_be_in_viewport()
    for said in (
        "triage",
        "changed",
        receipts.YOUR_CODE,
        "lost coverage: 1 case",
        "correct +22.2 pts",
    ):
        expect(first).to_contain_text(said)
    expect(page.locator(".differs .on")).to_have_text(["outputs differ"])


def test_fractions_share_one_scale_and_other_metrics_stay_off_it(visit):
    page = visit(receipt(receipts.changed()))
    correct, unwanted, words = page.locator(".metric:not(.head)").all()
    axis = correct.locator("svg").bounding_box()

    def place(metric, dot):
        box = metric.locator(f"circle.{dot}").bounding_box()
        return (box["x"] + box["width"] / 2 - axis["x"]) / axis["width"]

    places = [place(correct, "before"), place(correct, "after"), place(unwanted, "after")]
    assert places == pytest.approx([0.6, 7 / 9, 0.25], abs=0.005)
    expect(correct.locator(".uneven")).to_have_count(1)
    expect(words).to_contain_text("42")
    expect(words.locator("svg")).to_have_count(0)


def test_the_merge_base_is_what_a_reviewer_compares_with(visit):
    page = visit(receipt(receipts.accepted()))
    expect(page.locator("h1")).to_have_text("Passed, with baselines changed")
    expect(page.locator(".callout")).to_contain_text("Read the queue from its own field")
    expect(page.locator(".metric", has_text="correct")).to_contain_text("-50.0 pts")


def test_every_state_of_a_suite_is_told(visit):
    page = visit(receipts.everything())

    def section(name):
        return page.locator(".suite", has=page.get_by_role("heading", name=name, level=2))

    expect(page.locator("h1")).to_have_text("No verdict")
    expect(page.locator("header")).to_contain_text("legacy")
    expect(section("digest").locator("ins")).to_have_text(["id"])
    expect(section("digest")).to_contain_text("harness rebuild digest")
    expect(section("fresh")).to_contain_text("no baseline yet")
    expect(section("retired")).to_contain_text("No suite runs this baseline.")
    expect(section("strict")).to_contain_text("under its floor")
    expect(section("partial")).to_contain_text("there are no totals")
    for name in ("digest", "partial", "retired"):
        expect(section(name).locator(".metric")).to_have_count(0)
    expect(section("triage").locator(".tags tbody tr").last).to_contain_text("60.0% 5/5 → 75.0% 4/5")
    expect(page.locator(".totals thead th")).to_have_count(3)
    expect(page.locator("#tests").get_by_text("assert 1 == 2")).to_be_visible()
    expect(page.locator("footer")).to_contain_text(receipts.COMMIT[:10])


def test_cases_are_filtered_by_layer_group_and_text(visit):
    page = visit(receipt(receipts.changed()))
    page.locator(".layers").get_by_role("link", name="parser").click()
    expect(case_ids(page)).to_have_text(["case-9"])
    page.get_by_label("Show").select_option("changed")
    expect(case_ids(page)).to_have_text(["case-9", "case-0", "case-1"])
    page.get_by_label("Filter cases").fill("Charged")
    expect(case_ids(page)).to_have_text(["case-0", "case-1"])
    page.get_by_label("Filter cases").fill("nowhere")
    expect(page.get_by_role("status")).to_have_text("No cases match.")


def test_a_case_opens_and_closes_by_keyboard_with_its_output_difference(visit):
    page = visit(receipt(receipts.changed()))
    page.get_by_label("Filter cases").focus()
    page.keyboard.type("case-0")
    for key in (*["Tab"] * 6, "Enter"):
        page.keyboard.press(key)
    expect(page.locator("dialog del")).to_have_text(["sales"])
    expect(page.locator("dialog ins")).to_have_text(["billing"])
    for key in ("Escape", "Enter", "Escape"):
        page.keyboard.press(key)
        expect(page.locator("dialog")).to_be_visible(visible=key == "Enter")
    expect(case_ids(page)).to_be_focused()


def test_a_link_opens_an_unscored_case_with_its_reason_and_raw_reply(visit):
    dialog = visit(receipt(receipts.changed()), "#suite=triage&case=case-9").locator("dialog")
    for said in (
        "scored → unscored: parser, code_fence",
        "Expecting value",
        '{"id": "r1"}',
        "json.loads(reply)",
    ):
        expect(dialog.get_by_text(said)).to_be_visible()


def test_an_agent_has_its_turns_tools_and_tokens_a_turn(visit):
    turns = visit(receipt(receipts.agent()), "#suite=billing&case=ticket").locator("dialog .call")
    widths = [turns.nth(n).locator(".in").bounding_box()["width"] for n in range(3)]
    assert [width / widths[2] for width in widths] == pytest.approx([200 / 900, 450 / 900, 1], abs=0.01)
    turns.first.locator("summary").click()
    expect(turns.first.get_by_text('{"number": "INV-2291"}')).to_be_visible()
    expect(turns.first.get_by_text("No such invoice")).to_be_visible()


def test_the_funnel_leads_to_one_items_trace_and_reason(visit):
    page = visit(receipt(receipts.staged()))
    expect(page.locator(".funnel small")).to_have_text(["kept 2 of 3", "kept 1 of 2"])
    traces = page.locator(".items tbody td:last-child")
    page.get_by_role("button", name="1 low score").click()
    expect(traces).to_have_text(["recent → dropped at ranked: low score"])
    page.get_by_label("Trace an item").fill("story-3")
    expect(traces).to_have_text(["recent → ranked"])


def test_a_removed_case_and_a_long_integer_are_shown_as_they_were(visit):
    result = suite("s", [row("a", 0.0)], [row("a", output=[2**70 + 1])])
    result.card.rows = [row("b")]
    dialog = visit(receipt(result), "#suite=s&case=a").locator("dialog")
    expect(dialog).to_contain_text("scored → removed")
    expect(dialog).to_contain_text(str(2**70 + 1))


@pytest.mark.parametrize(
    "said",
    [
        "</script><script>window.ran = true</script>",
        "<!--<script> \"'><img src=missing.png onerror='window.ran = true'> {{ 1 }} &amp; #a=b&c%",
        "__proto__",
    ],
)
def test_a_reply_that_holds_markup_stays_text(visit, said):
    page = visit(receipts.saying(said))
    page.locator(".cases").get_by_role("link", name=said, exact=True).click()
    expect(page.locator("#case-title")).to_have_text(said)
    page.get_by_text("Raw reply").click()
    expect(page.locator("dialog .call pre").last).to_have_text(said)
    assert page.evaluate("[window.ran, document.scripts.length, document.images.length]") == [None, 2, 0]


def test_control_characters_are_spelled_out_and_half_a_surrogate_pair_is_written(visit):
    page = visit(receipts.saying("a\x1b[2J\u202eb\ud83d"))
    expect(page.locator("header .callout").last).to_contain_text(r"a\x1b[2J\u202eb")
    expect(case_ids(page).filter(has_text=r"a\x1b[2J\u202eb")).to_have_count(1)


def test_the_policy_stops_a_script_or_a_request_that_is_not_the_pages_own(visit):
    page = visit(receipt(receipts.same()))
    refused = page.evaluate("""async () => {
        document.body.append(Object.assign(document.createElement("script"), {text: "window.ran = true"}));
        return [await fetch("data:,x").then(() => false, () => true), !window.ran];
    }""")
    assert refused == [True, True]
    assert any("Content Security Policy" in message for message in visit.trouble)
    visit.trouble.clear()


def test_5000_cases_are_drawn_a_page_at_a_time_and_all_can_be_reached(visit):
    page = visit(receipt(receipts.changed(size=5000)))
    assert page.locator("*").count() < 1000
    page.get_by_role("button", name="Next").click()
    expect(page.get_by_role("status")).to_have_text("26 to 50 of 5,000")
    page.get_by_label("Filter cases").fill("case-4321")
    case_ids(page).click()
    expect(page.locator("#case-title")).to_have_text("case-4321")


@pytest.mark.parametrize("run", [receipts.everything(), receipts.saying("long" * 60)], ids=["usual", "long"])
def test_nothing_is_wider_than_a_phone(visit, run):
    page = visit(run)
    page.set_viewport_size({"width": 360, "height": 740})
    assert page.evaluate("document.documentElement.scrollWidth") <= 360
    case_ids(page).last.click()
    expect(page.locator("dialog")).to_be_visible()
    assert page.locator("dialog").evaluate("dialog => dialog.scrollWidth") <= 360


def test_it_follows_the_readers_colour_scheme(visit):
    page = visit(receipt(receipts.same()))

    def red_of_the_paper(scheme):
        page.emulate_media(color_scheme=scheme)
        return page.evaluate("parseInt(getComputedStyle(document.documentElement).backgroundColor.slice(4))")

    assert red_of_the_paper("dark") < 50 < 200 < red_of_the_paper("light")
