"""Whole requests, the baseline's calls from their recordings, and what `harness show` says of both."""

import json
import shutil

import pytest

from harness.gate.receipt import Receipt
from harness.history import History
from harness.report import html
from harness.report.case_details import case_details
from harness.report.cases.turns import aligned
from tests.support.provider import events, stream


def told(receipt):
    return case_details(receipt.suites[0], receipt.suites[0].card.rows[0])


def pairs_in(receipt):
    return aligned(receipt.suites[0].evidence["a"], History(receipt.suites[0].pieces))


def test_show_has_the_tools_and_parameters_of_a_request(story):
    tools = [{"type": "function", "function": {"name": "search", "description": "Finds an order."}}]
    text = told(story.run(lambda: story.ask("Hello.", tools=tools, temperature=0.3)))
    for said in ("system: Be kind.", "user: Hello.", "Finds an order.", "temperature: 0.3"):
        assert said in text


def test_show_does_not_repeat_the_history(story):
    story.script("search", "read", "send")
    text = told(story.run(story.agent))
    assert [text.count(said) for said in ("Be kind.", "Find my order.", "as in call")] == [1, 1, 3]


def test_show_has_the_prompts_difference_and_the_old_reply(story):
    story.accept(lambda: story.ask("Hello."))
    story.provider.answer = lambda heard: "Go away."
    text = told(story.run(lambda: story.ask("Hello.", system="Be rude.")))
    assert "- Be kind.\n    + Be rude.\n  reply in the baseline: HELLO.\n  reply: Go away." in text


def test_an_edit_is_told_once_and_new_ids_are_no_edit(story):
    story.script("search", "read")
    story.accept(story.agent)
    pairs = pairs_in(story.run(lambda: story.agent("Be quick.")))
    assert [pair.edits for pair in pairs] == [[("system", "Be kind.", "Be quick.")], [], []]


def test_the_order_of_old_turns_comes_from_the_conversation_and_not_from_dates(story):
    story.script("search", "read", "send")
    story.accept(story.agent)
    files = {path: json.loads(path.read_bytes()) for path in story.root.glob("cassettes/demo/*.json")}
    for day, path in enumerate(sorted(files, key=lambda path: files[path]["takes"][0]["recorded_at"])):
        files[path]["takes"][0]["recorded_at"] = f"2026-01-0{9 - day}T00:00:00.000Z"
        path.write_text(json.dumps(files[path]))
    earlier = story.run(lambda: story.agent("Be quick.")).suites[0].evidence["a"].earlier
    assert [[tool.name for tool in call.tools] for call in earlier.calls] == [
        ["search"],
        ["read"],
        ["send"],
        [],
    ]


def test_calls_that_come_in_another_order_meet_their_like(story):
    story.accept(lambda: [story.ask(text) for text in ("red apples", "blue boats")])
    pairs = pairs_in(story.run(lambda: [story.ask(t, "Be quick.") for t in ("blue boats", "red apples")]))
    assert [pair.has_same_reply for pair in pairs] == [True, True]


def test_each_sample_meets_its_own_old_call(story):
    story.accept(lambda: story.ask("Hello."), samples=3)
    pairs = pairs_in(story.run(lambda: story.ask("Hi."), samples=3))
    assert [(pair.old.note.sample, pair.new.note.sample) for pair in pairs] == [(0, 0), (1, 1), (2, 2)]


def test_the_projects_path_is_the_same_on_both_sides(story):
    story.provider.answer = lambda heard: heard.prompt
    story.accept(lambda: story.ask(f"Read {story.root}/a.txt"))
    [pair] = pairs_in(story.run(lambda: story.ask(f"Read {story.root}/a.txt", "Be quick.")))
    assert (pair.has_same_reply, [edit.label for edit in pair.edits]) == (True, ["system"])


@pytest.mark.parametrize("lose", [lambda path: path.unlink(), lambda path: path.write_text("{")])
def test_old_recordings_that_are_gone_or_damaged_are_said_to_be(story, lose):
    story.accept(lambda: story.ask("Hello."))
    lose(next(story.root.glob("cassettes/demo/*.json")))
    receipt = story.run(lambda: story.ask("Hi."))
    assert all("lacks 1 recording" in view for view in (told(receipt), html.render(receipt)))


def test_a_newer_redact_rule_and_a_newer_secret_hold_for_the_old_side(story, monkeypatch):
    secret = "sk-0123456789abcdefghij"

    def app():
        body = {
            "model": "m",
            "stream": True,
            "messages": [{"role": "user", "content": f"ann@x.org {secret}"}],
        }
        story.client.post(f"{story.provider.url}/v1/chat/completions", json=body)
        return "For ann@x.org"

    story.provider.answer = lambda heard: stream(events("To ann@", f"x.org {secret[:9]}", secret[9:]))
    story.accept(app)
    (story.root / "pyproject.toml").write_text("[tool.harness]\nredact = ['\\w+@x\\.org']\n")
    monkeypatch.setenv("SHOP_API_KEY", secret)
    story.provider.answer = lambda heard: "Fine."
    receipt = story.run(lambda: story.ask("Hi."))
    assert "reply in the baseline: To [redacted" in told(receipt)
    for view in (receipt.model_dump_json(), html.render(receipt)):
        assert "ann@" not in view
        assert secret[9:] not in view


def scratchpad(story, turns, opening):
    text = opening
    for turn in range(turns):
        text += f"\nStep {turn}: {story.ask(text)}" + f"\n{opening} saw {'a' * 1500}."


@pytest.mark.parametrize("kind", ["history", "changing system prompt", "one growing message"])
def test_size_grows_with_the_turns_and_not_with_their_square(story, kind):
    def app(turns, word):
        story.script(*["search"] * turns)
        if kind == "one growing message":
            story.provider.answer = lambda heard: "Go on."
            return scratchpad(story, turns, word)
        return story.agent(word if kind == "history" else f"{word} {{}}".format, "A long result. " * 50)

    def sizes(turns):
        shutil.rmtree(story.root / "cassettes", ignore_errors=True)
        story.accept(lambda: app(turns, "Old"))
        receipt = story.run(lambda: app(turns, "New"))
        data = html.render(receipt).partition('id="data">')[2].partition("</script>")[0]
        return len(receipt.model_dump_json(exclude_defaults=True)), len(data), len(told(receipt))

    assert all(large < 3.6 * small for small, large in zip(sizes(10), sizes(30), strict=True))


def test_a_written_receipt_gives_the_same_page_with_nothing_else(story, tmp_path):
    story.script("search")
    story.accept(story.agent)
    receipt = story.run(lambda: story.agent("Be quick."))
    receipt.write(tmp_path / "receipt.json")
    assert html.render(Receipt.read(tmp_path / "receipt.json")) == html.render(receipt)


def test_a_plain_check_keeps_no_requests(story):
    assert story.run(lambda: story.ask("Hello."), whole=False).suites[0].pieces == []


def test_a_fresh_stage_does_not_hide_the_old_reply_of_the_same_request(project):
    project.suite()
    project.prepare()
    project.provider.answer = lambda heard: "drifted"
    project.harness("rebuild", "demo", "--fresh")
    text = project.harness("show", "demo", "a", "--staged").stdout
    assert "reply in the baseline: A\n  reply: drifted" in text


def test_the_merge_bases_recordings_are_read_from_git(project):
    project.edit("app.py", '"Answer in one word."', '"Answer in marmalade. " * 60')  # long enough for a part
    project.suite()
    project.prepare()
    project.commit()
    project.git("checkout", "-b", "edit")
    shutil.rmtree(project.root / "cassettes")
    project.edit("app.py", "marmalade", "chutney")
    project.prepare()
    project.commit()
    project.harness("report", "--base", "main")
    assert "Answer in marmalade." in (project.root / "harness-report.html").read_text(encoding="utf-8")
