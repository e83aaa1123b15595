"""A baseline comes only from a replay that has matched a live run."""

import shutil
import threading

from tests.support.provider import Reply, failure

# The service leaves a file that the app reads, and no replay can.
WITH_A_FILE = """
client.post(os.environ["OPENAI_BASE_URL"] + "/export", json={"case": case.input})
answer = ask(case.input)
if not (export := Path("export")).exists():
    return "no export"
export.unlink()
return answer
"""
MENDED = WITH_A_FILE.split("if not")[0] + "return answer"


def exporting(project, when=lambda heard: heard.path.endswith("/export")):
    def answer(heard):
        if when(heard):
            (project.root / "export").touch()
        return Reply({}) if heard.path.endswith("/export") else heard.prompt.upper()

    project.provider.answer = answer
    project.cases("a")


def sent(project):
    """Return the last part of each path that was asked for since the last look."""
    paths = [heard.path.rpartition("/")[2] for heard in project.provider.heard]
    project.provider.heard.clear()
    return paths


def test_a_failed_proof_stands_until_the_case_has_run_live_and_been_matched(project):
    exporting(project)
    project.suite(WITH_A_FILE, top="from pathlib import Path")
    assert "Replay did not match the recording run. Mend that" in project.record(code=3).stdout
    assert sent(project) == ["export", "completions"]

    shutil.rmtree(project.root / ".harness")  # as in a clone
    assert "Its replay did not match" in project.accept(code=3).stdout
    project.record(code=3)
    assert sent(project) == ["export"]

    project.suite(MENDED)
    project.accept(code=3)
    project.record()
    assert sent(project) == ["export"]
    assert project.files("cassettes/demo/unproved") == {}
    project.accept()


def test_a_variant_that_borrowed_the_replies_is_held_too(project):
    exporting(project)
    variants = "variants={'x': {'n': 1}, 'y': {'n': 2}}"
    project.suite(WITH_A_FILE, top="from pathlib import Path", head="def demo(case, n)", options=variants)
    project.record(code=3)
    assert "Its replay did not match" in project.accept("demo.y", code=3).stdout
    project.record("demo.y", code=3)


def test_a_wide_fixture_beneath_the_case_runs_live_again_too(project):
    exporting(project)
    top = """
        @pytest.fixture(scope="session")
        def exported():
            client.post(os.environ["OPENAI_BASE_URL"] + "/export", json={})
            yield os.path.exists("export") and not os.remove("export")
    """
    project.suite("return exported and ask(case.input)", top=top, head="def demo(case, exported)")
    project.record(code=3)
    project.record(code=3)
    assert sent(project) == ["export", "completions", "export"]

    project.cases("b")
    project.suite(top=top, head="def demo(case, exported)")
    project.record()
    assert sent(project) == ["completions"]


def test_a_failed_proof_outlasts_its_case_until_prune_takes_the_recordings_too(project):
    exporting(project)
    project.suite(f"if case.id == 'b': return ask('b')\n{WITH_A_FILE}", top="from pathlib import Path")
    project.cases("a", "b")
    project.record(code=3)
    project.cases("b")
    project.prepare()
    project.cases("a", "b")
    project.accept(code=3)

    project.cases("b")
    project.harness("prune")
    assert project.files("cassettes/demo/unproved") == {}


def test_record_does_not_take_the_effects_of_a_stage_or_a_variant_whose_proof_failed(project):
    exporting(project)
    options = {"top": "from pathlib import Path", "head": "def demo(case, n)"}
    project.suite(WITH_A_FILE, options="variants={'x': {'n': 1}}", **options)
    project.harness("rebuild", "demo", code=3)
    project.record(code=3)
    project.harness("rebuild", "demo", "--discard")
    project.suite(WITH_A_FILE, options="variants={'x': {'n': 1}, 'y': {'n': 2}}", **options)
    project.accept("demo.y", code=3)
    project.record("demo.y", code=3)
    assert sent(project) == ["export", "completions", "export", "export"]


def test_a_proof_that_fails_at_import_holds_every_case(project):
    exporting(project)
    warm_up = "client.post(os.environ['OPENAI_BASE_URL'] + '/export', json={})\nos.remove('export')"
    project.suite(top=warm_up)
    project.record(code=2)
    project.edit("tests/test_demo.py", "os.remove('export')", "")
    assert "Its replay did not match" in project.accept(code=3).stdout


def test_a_case_that_raises_live_is_not_accepted_as_passing(project):
    exporting(project)
    body = WITH_A_FILE.split("if not")[0] + "assert not os.path.exists('export') or os.remove('export')"
    project.suite(body + "\nreturn answer")
    project.record(code=1)
    project.accept(code=3)
    project.record(code=1)
    assert sent(project) == ["export", "completions", "export"]


def test_a_new_mask_sends_nothing_when_the_replay_gave_the_live_result(project):
    provider = project.provider
    provider.answer = lambda heard: Reply({"n": len(provider.heard)}) if heard.method == "GET" else "A"
    project.cases("a")
    body = """
        found = client.get(os.environ["OPENAI_BASE_URL"] + "/search").text
        return ask(f"Trace {uuid.uuid4()}. {found}")
    """
    project.suite(body, top="import uuid")
    [line] = [line.strip() for line in project.record(code=3).stdout.splitlines() if "mask = " in line]
    project.settings(line)
    project.accept(code=3)
    project.prepare()
    assert sent(project) == ["search", "completions"]


def test_reused_model_replies_cannot_clear_a_proof_that_the_live_model_failed(project):
    exporting(project, when=lambda heard: not heard.path.endswith("/export"))
    project.suite(WITH_A_FILE, top="from pathlib import Path")
    project.record(code=3)
    project.write("tests/test_unit.py", "def test_it(): pass")  # which mends nothing
    assert "harness rebuild demo --fresh" in project.record(code=3).stdout
    project.accept(code=3)

    project.suite(MENDED.replace("return answer", "return 'no export'"))  # the same result, by other code
    project.prepare()
    assert sent(project).count("completions") == 1


def test_a_record_that_never_reached_its_proof_is_still_held_to_its_live_run(project):
    exporting(project)
    working = project.provider.answer
    project.provider.answer = lambda heard: failure(503) if b"outage" in heard.body else working(heard)
    project.cases("a", "b")
    project.suite(f"if case.id == 'b': return ask('outage')\n{WITH_A_FILE}", top="from pathlib import Path")
    assert "Unanswered" in project.record(code=3).stdout
    assert "when it ran live" in project.accept("--allow-unscored", code=3).stdout
    project.provider.answer = working
    assert "output varies" in project.record(code=3).stdout
    assert sent(project).count("export") == 2


def test_a_failed_proof_goes_with_its_stage_and_a_stage_can_clear_the_gates(project):
    exporting(project)
    project.suite(WITH_A_FILE, top="from pathlib import Path")
    project.harness("rebuild", "demo", code=3)
    assert "harness rebuild demo" in project.accept(code=3).stdout
    project.harness("rebuild", "demo", "--discard")
    assert not list(project.root.glob("cassettes/**/unproved"))

    project.record(code=3)
    project.suite(MENDED)
    project.harness("rebuild", "demo")
    project.accept()
    assert not list(project.root.glob("cassettes/**/unproved"))


def test_a_marked_test_that_fails_live_does_not_pass_in_replay(project):
    exporting(project)
    test = """
        import os, pytest
        from app import client

        @pytest.mark.replay
        def test_exports_nothing():
            client.post(os.environ["OPENAI_BASE_URL"] + "/export", json={})
            assert not os.path.exists("export") or os.remove("export")
    """
    project.write("test_it.py", test)
    project.record(code=3)
    assert "Its replay did not match" in project.pytest(code=3).stdout


ORDERS_TODAY = """
import datetime, sqlite3

def orders_today():
    query = "select count(*) from (select current_timestamp as at) where date(at) >= ?"
    since = datetime.date.today() - datetime.timedelta(days=2)
    return sqlite3.connect(":memory:").execute(query, [str(since)]).fetchone()[0]
"""


def test_a_count_that_only_the_moved_date_changes_gets_a_warning_and_no_mask(project):
    project.cases("a")
    project.provider.answer = lambda heard: "A"
    project.suite(
        "return ask(f'Date: {datetime.date.today()}. Orders today: {orders_today()}')", top=ORDERS_TODAY
    )
    [line] = [line.strip() for line in project.record(code=3).stdout.splitlines() if "mask = " in line]
    assert "Date" in line and "Orders" not in line and "today" not in line

    project.settings(line)
    said = project.record().stdout
    assert "Python's clock is 32 days ahead, and the same today: demo a" in said
    assert "mask" not in said
    project.accept()
    assert len(project.provider.heard) == 1


def test_a_token_that_a_child_finds_not_yet_valid_gets_the_same_warning(project):
    top = """
        import subprocess, sys

        @pytest.fixture(scope="session")
        def signed_in():
            check = f"import time; assert {time.time()} <= time.time()"
            subprocess.run([sys.executable, "-c", check], check=True)
    """
    project.cases("a")
    project.suite(top=top, head="def demo(case, signed_in)")
    assert "Python's clock" in project.record().stdout


def test_a_date_in_the_output_still_fails_the_proof(project):
    project.cases("a")
    project.suite("ask(case.input); return {'on': time.strftime('%B')}")
    assert "output.on varies between runs" in project.record(code=3).stdout


def test_record_names_a_race_of_threads(project):
    together = threading.Barrier(4)
    project.provider.answer = lambda heard: f"reply {together.wait(60)}"
    project.cases("a")
    body = "with ThreadPoolExecutor(4) as pool:\n    return sorted(pool.map(ask, 'aaaa'))"
    project.suite(body, top="from concurrent.futures import ThreadPoolExecutor")
    assert "Several threads race" in project.record().stdout

    project.edit("tests/test_demo.py", "sorted(", "[time.time()] + list(")
    project.harness("rebuild", "demo", "--fresh", code=3)
    [problem] = project.receipt()["suites"][0]["problems"]
    assert "Sort the replies" in problem["message"] and "clock" not in problem["message"]


def test_only_a_case_whose_reply_was_redacted_may_score_otherwise_in_replay(project):
    project.settings("redact = ['SECRET']")
    project.cases("secret")
    project.suite()
    assert "once `redact` has taken text out" in project.record().stdout

    project.cases("plain")
    project.suite(top="def timed(case, output): return time.monotonic()", metrics="timed")
    assert "scores the same output differently" in project.record(code=3).stdout


def remembering(project):
    """Return the ids of the turns that the provider knows."""
    remembered = set()

    def answer(heard):
        if heard.json.get("previous_response_id", "none") not in {"none", *remembered}:
            return failure(400, "Previous response not found.", "previous_response_not_found")
        remembered.add(name := f"resp_{len(project.provider.heard)}")
        said = {"type": "message", "role": "assistant", "content": [{"type": "output_text", "text": "A"}]}
        return Reply({"id": name, "object": "response", "status": "completed", "output": [said]})

    project.provider.answer = answer
    return remembered


def test_a_conversation_that_the_provider_has_forgotten_starts_again(project):
    remembered = remembering(project)
    body = """
        last = {}
        for text in ("Hello", "Go on", "Old words" if case.id == "b" else "Bye"):
            sent = {"model": "gpt-4o-mini", "input": text, **last}
            reply = client.post(os.environ["OPENAI_BASE_URL"] + "/responses", json=sent).json()
            last = {"previous_response_id": reply.get("id")}
        return reply["output"][0]["content"][0]["text"]
    """
    project.suite(body)
    project.prepare()
    remembered.clear()
    project.edit("tests/test_demo.py", "Old words", "New words")
    assert "ask the model again: demo b" in project.harness("rebuild", "demo").stderr
    project.accept()
    assert {case["status"] for case in project.check().cases.values()} == {"scored"}


def test_so_does_one_that_a_wide_fixture_began_and_the_gate_keeps_its_own(project):
    remembered = remembering(project)
    top = """
        def say(text, **more):
            sent = {"model": "gpt-4o-mini", "input": text, **more}
            return client.post(os.environ["OPENAI_BASE_URL"] + "/responses", json=sent).json()

        @pytest.fixture(scope="session")
        def primed():
            return say("Read the manual")["id"]
    """
    body = 'return say("Old words", previous_response_id=primed)["status"]'
    project.suite(body, top=top, head="def demo(case, primed)")
    project.prepare()
    remembered.clear()
    project.edit("tests/test_demo.py", "Old words", "New words")
    project.harness("rebuild", "demo")
    project.edit("tests/test_demo.py", "New words", "Old words")
    project.check()
