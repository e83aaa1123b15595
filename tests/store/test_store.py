import contextlib
import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from harness.errors import DamagedFile
from harness.models import Request, Response
from harness.settings import Project, Settings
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
