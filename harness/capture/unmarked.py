"""The one thing that we do to an unmarked test: keep it from sending a key that we made up."""

from harness.capture.recorder import Recorder
from harness.capture.sending import is_sending
from harness.store.credentials import PLACEHOLDER


def skip_if_placeholder(recorder: Recorder, *sent: str) -> None:
    """Count a request of no case, and skip the unmarked test that sends it if it holds a placeholder key."""
    if recorder.live or is_sending() or recorder.context() is not None:
        return
    recorder.unowned_sends += 1
    if any(PLACEHOLDER in text for text in sent):
        import pytest

        reason = "This test needs a real API key. Set one, or mark the test with @pytest.mark.replay."
        pytest.skip(reason, allow_module_level=True)
