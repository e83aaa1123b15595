"""Cassettes grow with what is new, and read well."""

import base64
import json
import random
import struct

import pytest
from hypothesis import given
from hypothesis import strategies as st

from harness.errors import DamagedFile
from harness.models import Request, Response
from harness.settings import Project
from harness.store.cassettes import Cassettes
from harness.store.parts import Parts
from harness.store.takes import make_take
from tests.support.properties import json_values, quick
from tests.support.provider import completion, events

OPENAI = "https://api.openai.com/v1"
JSON = {"content-type": "application/json"}


def keep(root, route, body, reply, headers=JSON):
    """Store one call, and return its recording."""
    cassettes = Cassettes(Project.at(root))
    asked = cassettes.identify(Request("POST", OPENAI + route, {}, json.dumps(body).encode()))
    take, _ = make_take(asked.request, Response(200, headers, [reply]), cassettes.scrubber, at=0)
    cassettes.store("s").change(asked.key, asked.request, lambda _: [take])
    return cassettes.store("s").find(asked.key)


def chat(root, messages, answer):
    reply = json.dumps(completion(answer).body).encode()
    return keep(root, "/chat/completions", {"model": "m", "messages": messages}, reply)


def size(root):
    return sum(path.stat().st_size for path in (root / "cassettes").rglob("*.json"))


@pytest.mark.parametrize("length", [40, 2000])
def test_ten_times_the_turns_take_at_most_twelve_times_the_bytes(tmp_path, length):
    chance, messages, sizes = random.Random(0), [{"role": "system", "content": "Be brief. " * 50}], {}
    for turn in range(1, 201):
        question, answer = (chance.randbytes(length // 2).hex() for _ in range(2))
        messages.append({"role": "user", "content": question})
        found = chat(tmp_path, messages, answer)
        if turn in (20, 200):
            sizes[turn] = size(tmp_path)
            assert json.loads(found.request().body)["messages"] == messages
        messages.append({"role": "assistant", "content": answer})
    assert sizes[200] <= 12 * sizes[20]


@pytest.mark.parametrize("form", ["float", "base64"])
def test_embeddings_take_no_more_than_their_wire_size(tmp_path, form):
    chance = random.Random(0)
    vectors = [[round(chance.gauss(0, 0.02), 9) for _ in range(1536)] for _ in range(20)]
    if form == "base64":
        vectors = [base64.b64encode(struct.pack("1536f", *vector)).decode() for vector in vectors]
    data = [{"object": "embedding", "index": n, "embedding": each} for n, each in enumerate(vectors)]
    reply = json.dumps({"object": "list", "data": data, "model": "m"}, separators=(",", ":")).encode()
    found = keep(tmp_path, "/embeddings", {"model": "m", "input": ["text"] * 20}, reply)
    assert found.recording.takes[0].content == reply
    assert size(tmp_path) < len(reply) + 1000  # the request, and the take's own fields


def test_an_answer_stands_line_by_line_in_its_file(tmp_path):
    streamed = b"".join(events("First li", "ne.\nSecond", " line."))
    for found in (
        chat(tmp_path, [], "First line.\nSecond line."),
        keep(
            tmp_path,
            "/chat/completions",
            {"model": "m", "messages": [], "stream": True},
            streamed,
            {"content-type": "text/event-stream"},
        ),
    ):
        lines = {line.strip(' ",') for line in found.folder.file(found.name).read_text().splitlines()}
        assert {"First line.", "Second line."} <= lines


def test_replay_reads_no_request_and_a_lost_part_is_named(tmp_path):
    found = chat(tmp_path, [{"role": "user", "content": "Long. " * 500}], "Fine.")
    [part] = found.folder.parts.path.iterdir()
    part.unlink()
    assert found.folder.find(found.key).recording.request is None
    with pytest.raises(DamagedFile, match=f"parts/{part.name} cannot be read"):
        found.request()


def test_a_new_take_writes_a_lost_part_again(tmp_path):
    messages = [{"role": "user", "content": "Long. " * 500}]
    [part] = chat(tmp_path, messages, "Fine.").folder.parts.path.iterdir()
    part.unlink()
    assert json.loads(chat(tmp_path, messages, "Finer.").request().body)["messages"] == messages


@quick
@given(json_values | st.lists(st.dictionaries(st.sampled_from("ab"), st.text() | st.just("x\n" * 600))))
def test_what_is_packed_comes_back(tmp_path_factory, value):
    folder, value = tmp_path_factory.mktemp("parts"), {"data": [value, "@part:" + "0" * 20]}
    assert Parts(folder).unpack(Parts(folder).pack(value)) == value
