import hashlib

import pytest

from harness.files import write_whole
from harness.settings import Project
from harness.store.cassettes import Cassettes
from harness.store.format import Recording, StoredRequest, Take


@pytest.fixture
def cassettes(tmp_path):
    return Cassettes(Project.at(tmp_path))


@pytest.fixture
def put_recording():
    """Give a function that writes a recording into a folder, and returns its path."""

    def put(folder, prompt, case=None, **take):
        request = StoredRequest(method="POST", url="https://api.example.com/v1/chat", data={"q": prompt})
        takes = [Take(recorded_at="2026-01-01T00:00:00Z", status=200, **take)]
        path = folder / f"{hashlib.sha1(prompt.encode()).hexdigest()}.json"
        recording = Recording(harness_recording=2, case=case, request=request.model_dump(), takes=takes)
        write_whole(path, recording.dump())
        return path

    return put
