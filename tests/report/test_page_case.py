"""One case on the page: its calls beside the baseline's, and changes that can be seen."""

import json

import pytest
from playwright.sync_api import expect

import harness
from harness.suites.metric import Score
from tests.support import receipts
from tests.support.receipts import compared, receipt, row

CASE = "#suite=demo&case=a"
WORDS = " ".join(f"word{n}" for n in range(260))
KEYS = {f"key{n:02}": n for n in range(80)}


def test_a_staged_prompt_edit_shows_both_prompts_and_both_replies(visit, project):
    project.suite()
    project.prepare()
    project.edit("app.py", "one word", "two words")
    project.provider.answer = lambda heard: "not sure"
    project.harness("rebuild", "demo")
    project.harness("report", "demo", "--staged")
    page = visit((project.root / "harness-report.html").read_text(encoding="utf-8"))
    expect(page.locator("h1")).to_have_text("Rebuild: changed")
    expect(page.locator(".edits")).to_contain_text("in 2 cases")
    page.locator(".cases tbody a").first.click()
    expect(page.locator("dialog .edit pre")).to_have_text(["Answer in one word.", "Answer in two words."])
    expect(page.locator("dialog .reply pre")).to_have_text(["A", "not sure"])


def test_any_calls_whole_request_is_there_folded(visit, story):
    story.script("search", "read")
    page = visit(story.run(story.agent), CASE)
    last = page.locator(".call").last
    last.locator("summary").click()
    expect(last.get_by_text("Be kind.")).to_be_hidden()
    last.get_by_text("Whole request").click()
    labels = ["parameters", "system", "user", "assistant", "tool", "assistant", "tool"]
    expect(last.locator(".request small").filter(has_not_text="headers")).to_have_text(labels)
    expect(last.get_by_text("Be kind.")).to_be_visible()


def test_a_long_conversation_is_whole_and_is_searched(visit, story):
    system = "".join(f"Rule {number}.\n" for number in range(700))
    story.script(*(f"tool_{number}" for number in range(20)))
    receipt = story.run(lambda: story.agent(system))
    page = visit(receipt, CASE)
    last = page.locator(".call").last
    last.locator("summary").click()
    last.get_by_text("Whole request").click()
    labels = ["parameters", "system", "user", *["assistant", "tool"] * 20]
    expect(last.locator(".request small").filter(has_not_text="headers")).to_have_text(labels)
    assert system in last.locator(".request pre").all_text_contents()
    for wanted, rows in (("rule 0.", 1), ("rule 300.", 1), ("rule 699.", 1), ("rule 700.", 0)):
        expect(visit(receipt, f"#suite=demo&q={wanted}").locator(".cases tbody a")).to_have_count(rows)


def test_turns_are_aligned_and_the_first_divergence_is_marked_and_open(visit, story):
    story.script("search", "read", "check", "send")
    story.accept(story.agent)
    story.script("search", "read", "guess")
    turns = visit(story.run(lambda: story.agent("Be quick.")), CASE).locator(".call")
    expect(turns.locator(".mark")).to_have_text(["first divergence"])
    expect(turns.nth(2).locator(".reply pre")).to_have_text(["calls check {}", "calls guess {}"])
    expect(turns.nth(1)).not_to_have_attribute("open", "")
    expect(turns.nth(4)).to_contain_text("only in the baseline")


def test_a_findings_turn_is_marked_and_open(visit):
    page = visit(receipt(receipts.agent()), "#suite=billing&case=ticket", phone=True)
    turn = page.locator(".call[open]")
    expect(turn).to_contain_text("Turn 2")
    expect(turn.locator(".mark")).to_have_text("tool_loop")
    page.get_by_role("button", name="at turn 2").click()
    expect(turn.locator(".mark")).to_be_in_viewport()


def test_a_metrics_reason_is_shown(visit, story):
    def polite(case, output):
        return Score(0, reason="It shouts.")

    page = visit(story.run(lambda: story.ask("Hello."), metrics=[polite]), CASE)
    expect(page.get_by_text("It shouts.")).to_be_visible()


def test_markup_in_either_prompt_stays_text(visit, story):
    old, new = (f"</script><img src={name}.png onerror='window.ran = true'>" for name in ("old", "new"))
    story.accept(lambda: story.ask(old))
    page = visit(story.run(lambda: story.ask(new)), CASE)
    expect(page.locator("dialog .edit pre")).to_have_text([old, new])


@pytest.mark.parametrize(
    ("before", "after", "gone", "added"),
    [
        (4, "4", [], ['"', '"']),
        ("yes", "yes\n", [], ["↵"]),
        ("yes", "yes\u200b", [], [r"\u{200b}"]),
        (
            WORDS,
            WORDS.replace("word9 ", "nine ").replace("word250", "ten"),
            ["word9", "word250"],
            ["nine", "ten"],
        ),
        (KEYS, KEYS | {"key70": -1}, ["70"], ["-1"]),
    ],
    ids=["type", "newline", "invisible", "two words", "one key"],
)
def test_the_change_itself_is_marked_and_in_view(visit, before, after, gone, added):
    page = visit(receipt(compared("demo", [row("a", output=after)], [row("a", output=before)])), CASE)
    expect(page.locator(".output del")).to_have_text(gone)
    expect(page.locator(".output ins")).to_have_text(added)
    for mark in page.locator(".output ins").all():
        expect(mark).to_be_in_viewport()


def test_what_a_difference_folds_can_be_opened(visit):
    page = visit(receipt(compared("demo", [row("a", output=f"{WORDS}!")], [row("a", output=WORDS)])), CASE)
    page.locator(".output pre").last.get_by_role("button").click()
    expect(page.locator(".output pre").last).to_have_text(f"{WORDS}!")


@pytest.mark.parametrize("read", [str, json.loads])
def test_an_output_too_large_for_the_baseline_is_found_again_in_its_reply(visit, story, read):
    story.provider.answer = lambda heard: json.dumps([WORDS, WORDS, heard.prompt, WORDS])
    story.accept(lambda: read(story.ask("red")))
    page = visit(story.run(lambda: read(story.ask("blue"))), CASE)
    expect(page.locator(".output del, .output ins")).to_have_text(["red", "blue"])
    expect(page.locator(".output ins")).to_be_in_viewport()


def test_a_large_output_that_no_reply_gives_is_not_all_marked(visit, story):
    story.accept(lambda: WORDS * 3)
    output = visit(story.run(lambda: WORDS * 4), CASE).locator(".output")
    expect(output).to_contain_text("holds only its digest")
    expect(output.locator("ins")).to_have_count(0)


def keeping(*kept):
    def app():
        harness.stage("fetched", ["x", "y", "z"])
        harness.stage("fresh", kept, "too old")

    return app


def test_a_change_in_a_stages_drops_names_the_items(visit, story):
    story.accept(keeping("x", "y"))
    rows = visit(story.run(keeping("x")), CASE).locator(".drops tbody td")
    expect(rows).to_have_text(["fresh", "y", "not dropped", "dropped: too old"])


def test_an_item_that_three_samples_drop_is_dropped_once(visit, story):
    page = visit(story.run(keeping("x", "y"), samples=3))
    expect(page.locator(".funnel small").last).to_have_text("kept 2 of 3")
    page.get_by_role("button", name="1 too old").click()
    expect(page.locator(".items tbody td").last).to_have_text("fetched → dropped at fresh: too old")


@pytest.mark.parametrize("wrap", [str, lambda text: {"answer": text}, "Answer: {}".format])
@pytest.mark.parametrize("was", ["مرحبا بكم في API الجديد اليوم", "مرحبا بكم في SDK الجديد اليوم"])
def test_arabic_with_an_english_term_reads_from_the_right(visit, wrap, was):
    rows = ([row("a", output=wrap(text))] for text in ("مرحبا بكم في API الجديد اليوم", was))
    box = visit(receipt(compared("demo", *rows)), CASE).locator(".output pre").last
    places = box.evaluate("""box => ["مرحبا", "API", "الجديد"].map(word => {
        const texts = document.createTreeWalker(box, NodeFilter.SHOW_TEXT), range = new Range();
        while (!texts.nextNode().data.includes(word));
        range.setStart(texts.currentNode, texts.currentNode.data.indexOf(word));
        range.setEnd(texts.currentNode, range.startOffset + word.length);
        return range.getBoundingClientRect().x;
    })""")
    assert places == sorted(places, reverse=True)
