import contextlib
import json
import os

import pytest
from hypothesis import given
from hypothesis import strategies as st

from harness.errors import DamagedFile
from harness.models import Request, Response
from harness.settings import Project, Settings
from harness.store import layout
from harness.store.bodies import Body, readable_fields
from harness.store.cassettes import Cassettes
from harness.store.takes import make_take
from tests.support.properties import json_values, quick


def cassettes(root, **settings):
    return Cassettes(Project(root, Settings(**settings)))


def request(body):
    return Request(
        "POST", "https://tool.example/", {}, body if isinstance(body, bytes) else json.dumps(body).encode()
    )


def save(books, asked, *chunks):
    take, _ = make_take(asked, Response(200, {}, chunks), books.scrubber, at=0)
    return books.store("s").change(books.keying.key(asked), asked, lambda _: [take]).name


def find(books, asked):
    found = books.store("s").find(books.keying.key(asked))
    return found and found.recording.takes[0].response().chunks


@quick
@given(json_values | st.binary(), st.lists(st.binary(min_size=1) | st.text(min_size=1).map(str.encode)))
def test_what_is_stored_comes_back_in_the_same_chunks_and_under_the_same_key(tmp_path_factory, body, chunks):
    root, asked = tmp_path_factory.mktemp("store"), request(body)
    name = save(cassettes(root), asked, *chunks)
    assert find(cassettes(root), asked) == chunks
    [found] = cassettes(root).store("s")
    assert cassettes(root).keying.key(found.request()) == name


@pytest.mark.parametrize("depth", [150, 197, 199, 201, 5000])
def test_a_deeply_nested_request_is_stored_and_found(tmp_path, depth):
    asked = request(b"[" * depth + b"]" * depth)
    save(cassettes(tmp_path), asked, b"deep")
    assert find(cassettes(tmp_path), asked) == [b"deep"]


def test_a_new_recording_and_its_part_wait_for_the_disk(tmp_path, monkeypatch):
    synced = set()
    monkeypatch.setattr(os, "fsync", lambda descriptor: synced.add(os.fstat(descriptor).st_ino))
    save(cassettes(tmp_path), request({"q": "long " * 500}), b"paid for")
    written = {path.stat().st_ino for path in tmp_path.glob("cassettes/s/**/*.json")}
    assert len(written) == 2 and written <= synced


@quick
@given(
    st.lists(json_values, min_size=1, max_size=3),
    st.sampled_from([{}, {"indent": 2}, {"separators": (",", ":")}]),
    st.booleans(),
    st.sampled_from(["", "\n"]),
)
def test_json_in_each_usual_style_is_stored_as_data(data, spacing, is_ascii, end):
    content = (json.dumps(data, ensure_ascii=is_ascii, **spacing) + end).encode()
    body = Body(**readable_fields(content))
    assert (body.data, body.content) == (data, content)


@quick
@given(json_values, st.floats(-1e-3, 1e-3) | st.floats(1e15, 1e18))
def test_a_file_is_spelled_as_the_standard_library_spells_it(data, number):
    fields = {"data": data, "cost": number, "says": [f" {number:.9f},\n", "\x7f\x00"]}
    written = layout.dumps(fields).partition(',\n "layout":')[0]
    assert written == json.dumps(fields, ensure_ascii=False, indent=1).removesuffix("\n}")


def test_a_rule_can_be_added_and_taken_away(tmp_path):
    save(cassettes(tmp_path), request({"q": "old", "n": 1}), b"old")
    save(cassettes(tmp_path, ignore_fields=["n"]), request({"q": "new", "n": 1}), b"new")
    assert find(cassettes(tmp_path, ignore_fields=["n"]), request({"q": "old", "n": 2})) == [b"old"]
    assert find(cassettes(tmp_path), request({"q": "new", "n": 1})) == [b"new"]
    assert find(cassettes(tmp_path), request({"q": "new"})) is None


@pytest.mark.parametrize(
    ("damage", "said"),
    [
        (lambda text: "", "is damaged"),
        (lambda text: text[:60], "is damaged"),
        (lambda text: f"<<<<<<< HEAD\n{text}=======\n{text}>>>>>>> other\n", "conflict markers"),
        (lambda text: text.replace('"harness_recording": 2', '"harness_recording": 3'), "has format 3"),
        (lambda text: text.replace('"status"', '"state"'), "takes.0.state"),
        (lambda text: text.replace('"status"', '"chunks": [9, 9], "status"'), "do not add up"),
    ],
)
def test_a_damaged_recording_is_named_and_never_overwritten(tmp_path, damage, said):
    path = tmp_path / "cassettes/s" / f"{save(cassettes(tmp_path), request({}), b'x')}.json"
    path.write_text(damaged := damage(path.read_text()))
    for use in (find, save):
        with pytest.raises(DamagedFile, match=f"cassettes/s/{path.name} .*{said}"):
            use(cassettes(tmp_path), request({}))
    assert path.read_text() == damaged


@quick
@given(st.integers(0, 250), st.integers(0, 20), st.binary(max_size=6))
def test_a_mangled_recording_is_read_or_named_and_never_taken_for_absent(
    tmp_path_factory, at, removed, added
):
    root = tmp_path_factory.mktemp("store")
    path = root / "cassettes/s" / f"{save(cassettes(root), request({'q': 1}), b'one', b'two')}.json"
    content = path.read_bytes()
    path.write_bytes(content[:at] + added + content[at + removed :])
    with contextlib.suppress(DamagedFile):
        assert find(cassettes(root), request({"q": 1})) is not None
