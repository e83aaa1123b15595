"""The calls that every measure makes: 4 KB out and 1 KB back, each request different."""

import json
import os
import random
from pathlib import Path

URL = os.environ.get("BENCH_URL", "http://127.0.0.1:9/v1") + "/chat/completions"
# Letters and spaces. It is made in every run that is timed, so it must cost next to nothing.
_TEXT = random.Random(0).randbytes(100_000).translate(b"abcdefghijklmnopqrstuvwxyz      " * 8).decode()
SYSTEM = "Answer briefly. " + _TEXT[:1900]
REPLY = json.dumps(
    {
        "id": "chatcmpl-1",
        "object": "chat.completion",
        "created": 1,
        "model": "gpt-4o-mini",
        "choices": [
            {"index": 0, "message": {"role": "assistant", "content": _TEXT[:760]}, "finish_reason": "stop"}
        ],
        "usage": {"prompt_tokens": 1000, "completion_tokens": 200, "total_tokens": 1200},
    }
).encode()


def payload(number):
    start = number * 7919 % (len(_TEXT) - 2100)
    user = f"Ticket {number}: {_TEXT[start : start + 2050]}"
    return {
        "model": "gpt-4o-mini",
        "messages": [{"role": "system", "content": SYSTEM}, {"role": "user", "content": user}],
    }


def fill_store(root: Path, suite: str, count: int):
    """Recordings as `record` writes them, without its wait for the disk."""
    from harness.models import Request
    from harness.settings import Settings
    from harness.store.bodies import readable_fields
    from harness.store.format import Recording, StoredRequest, Take
    from harness.store.key import Keying

    folder = root / "cassettes" / suite
    folder.mkdir(parents=True)
    take = Take(
        recorded_at="2026-01-01T00:00:00.000Z",
        status=200,
        cost=0.00027,
        headers={"content-type": "application/json"},
        **readable_fields(REPLY),
    )
    keying = Keying(Settings())
    for number in range(count):
        request = Request("POST", URL, {}, json.dumps(payload(number)).encode())
        stored = StoredRequest.of(request).model_dump(exclude_defaults=True)
        recording = Recording(harness_recording=2, case="test_it.py::test_it", request=stored, takes=[take])
        (folder / f"{keying.key(request)}.json").write_text(recording.dump())
