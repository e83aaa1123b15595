"""Running one case in process."""

import contextlib

import harness
from harness.recording.scope import Scope
from harness.store.key import Keying
from tests.support.in_process import running


def test_a_swallowed_miss_in_normalize_leaves_the_sample_unscored(tmp_path, ask):
    def normalize(output):
        with contextlib.suppress(BaseException):
            ask()
        return output

    def right(case, output):
        return True

    with running(tmp_path) as run:
        [sample] = run.samples(lambda case: 1, normalize=normalize, metrics=[right])
    assert not sample.finished
    assert sample.scores == {}


def test_a_wide_fixture_notes_stages_for_the_case_that_asked_for_it(tmp_path):
    def app(case):
        with run.recorder.owning(Scope("a fixture", run.recorder.shared)):
            harness.stage("fetched", ["x"])

    with running(tmp_path) as run:
        [sample] = run.samples(app)
    assert sample.notes.kept == {"fetched": ["x"]}


def test_the_app_cannot_swallow_a_bug_in_the_recorder(tmp_path, ask, monkeypatch):
    def app(case):
        with contextlib.suppress(Exception):
            ask()

    with running(tmp_path) as run:
        monkeypatch.setattr(Keying, "of", lambda *_: 1 / 0)
        [sample] = run.samples(app)
    assert not sample.finished
    assert "ZeroDivisionError" in run.ledger.problems[0].message
