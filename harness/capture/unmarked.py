"""The one thing that we do to an unmarked test: keep it from sending a key that we made up."""

from harness.capture.live import is_sending
from harness.capture.recorder import Recorder
from harness.store.credentials import PLACEHOLDER


def skip_if_placeholder(recorder: Recorder, *sent: str) -> None:
    if recorder.live or is_sending() or recorder.ownership.current() is not None:
        return
    if any(PLACEHOLDER in text for text in sent):
        import pytest

        pytest.skip("This test needs a real API key. Set one, or mark the test with @pytest.mark.replay.")
