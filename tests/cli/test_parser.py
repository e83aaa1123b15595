"""The commands' arguments."""

from pathlib import Path

import pytest

from harness.cli import accepting, checking, recording
from harness.cli.main import _COMMANDS, _command
from harness.cli.parser import parse_arguments
from harness.cli.upkeep import importing


@pytest.mark.parametrize(
    ("command", "words", "expected"),
    [
        (checking.check, [], {"names": [], "as_json": False, "workers": None}),
        (checking.check, ["a", "--json", "b.json", "-n2"], {"names": ["a", "b.json"], "workers": "2"}),
        (checking.check, ["--tx", "a", "--tx=b"], {"remote": ["a", "b"]}),
        (checking.report, [], {"out": Path("harness-report.html")}),
        (checking.show, ["demo", "--", "-1"], {"suite": "demo", "case": "-1"}),
        (checking.show, ["--", "demo", "--odd"], {"case": "--odd"}),
        (checking.faults, ["--fail-on", "loud", "--seed", "3"], {"fail_on": "loud", "seed": 3}),
        (accepting.accept, ["--reason", "why", "demo"], {"names": ["demo"], "allow_unscored": False}),
        (recording.record, ["--budget", "0", "--max-calls", "7"], {"budget": 0.0, "max_calls": 7}),
        (importing.import_, ["a", "--suite", "s", "b"], {"paths": ["a", "b"]}),
    ],
)
def test_words_become_values(command, words, expected):
    values = parse_arguments(command, "harness", words)
    assert {name: values[name] for name in expected} == expected


@pytest.mark.parametrize(
    ("command", "words", "named"),
    [
        (accepting.accept, [], "--reason"),
        (accepting.accept, ["--reason", "why", "--allow"], "--allow"),
        (checking.faults, ["--fail-on", "all"], "--fail-on"),
        (checking.report, ["--out", "."], "is a folder"),
        (recording.record, ["--budget", "nan"], "--budget"),
        (recording.record, ["--max-calls", "0"], "--max-calls"),
    ],
)
def test_bad_usage_is_named_and_exits_2(command, words, named, capsys):
    with pytest.raises(SystemExit, match="2"):
        parse_arguments(command, "harness", words)
    assert named in capsys.readouterr().err.splitlines()[-1]


@pytest.mark.parametrize("name", _COMMANDS)
def test_each_command_has_help(name, capsys):
    with pytest.raises(SystemExit, match="0"):
        parse_arguments(_command(name), f"harness {name}", ["--help"])
    assert capsys.readouterr().out.startswith(f"usage: harness {name}")


def test_no_command_or_an_unknown_one_exits_2_and_lists_them(project):
    assert "rebuild" in project.harness(code=2).stderr
    assert "rebuild" in project.harness("chekc", code=2).stderr


def test_the_report_is_written(project):
    project.suite()
    project.record()
    project.harness("report", "--out", "out.html", code=None)
    assert "demo" in (project.root / "out.html").read_text(encoding="utf-8")
