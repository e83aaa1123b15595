"""The proof does not move a child's clock, so `record` looks for today's date in what a child sends."""

import re
import tomllib
from datetime import UTC, datetime

import httpx
import pytest

from harness.recording.closing import today
from harness.recording.sources import writer
from tests.support.in_process import running

client = httpx.Client(verify=False)


@pytest.fixture
def warnings(tmp_path, provider, monkeypatch):
    for module in (today, writer):  # a recording's own date says which of its dates was "today"
        monkeypatch.setattr(module, "real_time", datetime(2027, 1, 1, 12, tzinfo=UTC).timestamp)

    def warnings(*prompts, settings="", by_child=True, in_suite=False):
        (tmp_path / "pyproject.toml").write_text(f"[tool.harness]\n{settings}\n")
        with running(tmp_path, live=True) as run:
            for prompt in prompts:
                body = {"model": "m", "messages": [{"role": "user", "content": prompt}]}
                client.post(f"{provider.url}/v1/chat/completions", json=body)
        for entry in run.ledger.entries:
            entry.by_child = by_child
        return today.date_warnings(run.ledger, in_suite=in_suite)

    return warnings


@pytest.mark.parametrize(
    ("now", "later"),
    [
        ("1/1/2027", "12/31/2027"),
        ("01.01.2027", "02.01.2027"),
        ("2027-01-01", "2027-01-02"),
        ("2027-01-01T12:00:00Z", "2027-01-02T13:01:01Z"),
        ("Friday, January 1, 2027", "Saturday, March 13, 2027"),
        ("Fri Jan 01 2027", "Sat Jan 02 2027"),
    ],
)
def test_the_warning_has_a_mask_that_covers_other_days_and_ends_it(warnings, now, later):
    [warning] = warnings(f"2. Date: {now}\n3. IDE")
    line = warning.splitlines()[-1]
    [mask] = tomllib.loads(line)["mask"]
    assert re.findall(mask, f"2. Date: {later}\n3. IDE") == [later]
    assert warnings(f"2. Date: {now}\n3. IDE", settings=line) == []


@pytest.mark.parametrize("prompt", ["Due 11/1/2027", "Due 1/1/2026", "Due January 1, 2020", "Due Jan 12"])
def test_another_day_is_no_warning(warnings, prompt):
    assert warnings(prompt) == []


def test_our_own_process_is_left_to_the_proof(warnings):
    assert warnings("Date: 1/1/2027", by_child=False) == []


def test_a_date_that_a_reply_gave_is_no_warning(warnings, provider):
    provider.answer = lambda heard: "It is 1/1/2027."
    assert warnings("What day is it?", "You said 1/1/2027.") == []


def test_the_mask_leaves_another_date_of_the_case(warnings):
    [warning] = warnings("Today's Date: 1/1/2027", "Cutoff Date: 3/1/2024")
    [mask] = tomllib.loads(warning.splitlines()[-1])["mask"]
    assert re.findall(mask, "Today's Date: 1/2/2027. Cutoff Date: 3/1/2024") == ["1/2/2027"]


def test_it_says_when_no_mask_is_safe(warnings):
    [warning] = warnings("Date: 1/1/2027", "Date: 3/1/2024")
    assert "No mask is safe" in warning


def test_a_mask_that_would_hide_another_suites_date_is_the_suites_own(warnings, tmp_path):
    warnings("Date: 3/1/2024")
    (tmp_path / "cassettes/demo").rename(tmp_path / "cassettes/policy")
    [warning] = warnings("Date: 1/1/2027", in_suite=True)
    assert "@harness.suite(...) of demo:\n  mask=[r'" in warning
