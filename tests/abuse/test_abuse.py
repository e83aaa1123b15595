"""Kills, a full disk, Ctrl-C, crashes, two runs at once and damaged files lose nothing."""

import os
import resource
import signal
import threading

import pytest

from tests.abuse.kill import abuse


def test_each_writing_command_survives_a_kill(tmp_path, provider):
    assert abuse(tmp_path, provider, moments=4, seed=1).total() == 4


def test_a_full_disk_is_named_and_leaves_no_half_file(project):
    """A limit on file size fails a write part-way through, as a full disk does, and needs no mount."""
    project.provider.answer = lambda heard: "x" * (200_000 if heard.prompt == "b" else 1)
    project.suite("try:\n    return len(ask(case.input))\nexcept BaseException:\n    return 0")
    with project.start(
        "harness", "record", preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (100_000, 100_000))
    ) as process:
        said = "".join(process.communicate())
    assert process.returncode == 3
    assert "Cannot write" in said
    assert "Traceback" not in said
    assert len([name for name in project.files("cassettes/demo") if "/unproved/" not in name]) == 1
    project.record_once()
    assert [heard.prompt for heard in project.provider.heard] == ["a", "b", "b"]


@pytest.mark.parametrize("call", ["ask(case.input)", "await ask_async(case.input)"])
def test_ctrl_c_keeps_what_came_back_and_records_no_failure(project, call):
    waiting = threading.Event()

    def answer(heard):
        if heard.prompt == "b" and not waiting.is_set():
            waiting.set()
            project.provider.closing.wait()
        return "fine"

    project.provider.answer = answer
    project.suite(f"return {call}", head="async def demo(case)" if "await" in call else "def demo(case)")
    interruptible = lambda: signal.signal(signal.SIGINT, signal.default_int_handler)  # noqa: E731
    with project.start("harness", "record", start_new_session=True, preexec_fn=interruptible) as process:
        assert waiting.wait(120)
        os.killpg(process.pid, signal.SIGINT)
        assert "Traceback" not in "".join(process.communicate())
    assert process.returncode == 130
    project.record_once()
    assert [heard.prompt for heard in project.provider.heard] == ["a", "b", "b"]


def test_a_crashed_worker_or_process_gives_no_verdict(project):
    project.suite("os.environ.get('CRASH') == case.id and os._exit(0)\nreturn ask(case.input)")
    project.prepare()
    crash = {"CRASH": "b"}
    assert project.check("-n", "2", env=crash, code=3).cases["b"]["status"] == "no_verdict"
    project.pytest("-n", "2", env=crash, code=3)
    assert "crashed" in project.harness("check", env=crash, code=3).stderr
    project.suite("case.id == 'b' and pytest.exit('done', returncode=0)\nreturn ask(case.input)")
    project.pytest(code=3)


def test_two_records_at_once_pay_once(project):
    project.cases(*(f"c{number}" for number in range(10)))
    project.suite()
    with project.start("harness", "record") as one, project.start("harness", "record") as other:
        for process in (one, other):
            process.communicate()
            assert process.returncode == 0
    assert len(project.provider.heard) == len(project.recordings()) == 10


def test_damaged_files_are_named_and_never_overwritten(project):
    project.suite()
    project.prepare()
    recording, baseline = project.recordings()[0], project.root / "baselines/demo.json"
    whole = recording.read_text()
    recording.write_text("")
    assert recording.name in project.check(code=3).stderr
    assert recording.name in project.record(code=3).stdout
    assert (recording.read_text(), len(project.provider.heard)) == ("", 2)
    recording.write_text(whole)
    baseline.write_text(
        newer := baseline.read_text().replace('"harness_baseline": 2', '"harness_baseline": 3')
    )
    assert "baselines/demo.json has format 3" in project.check(code=3).stderr
    assert "baselines/demo.json has format 3" in project.record().stdout
    project.accept(code=3)
    assert baseline.read_text() == newer


def test_a_checkout_with_crlf_line_ends_passes(project):
    project.write("fixtures/cases.csv", 'id,input,expected\n007,"two\nlines",x\n')
    project.suite()
    project.edit("tests/test_demo.py", "cases.jsonl", "cases.csv")
    project.prepare()
    for folder in ("fixtures", "cassettes", "baselines"):
        for name, content in project.files(folder).items():
            (project.root / name).write_bytes(content.replace(b"\n", b"\r\n"))
    assert list(project.check().cases) == ["007"]


def test_a_body_past_the_limit_is_refused_and_not_sent(project):
    project.cases("a")
    project.suite("client.post(URL, content=bytes(101 * 2**20))")
    assert "larger than 100 MB" in project.record(code=3).stdout
    assert project.provider.heard == []
