"""A recording that a formatter has been over gives the same bytes, or is named as rewritten."""

import json
import re

import pytest
from hypothesis import given
from hypothesis import strategies as st

from harness.errors import DamagedFile
from harness.models import Request, Response
from harness.settings import Project, Settings
from harness.store.cassettes import Cassettes
from harness.store.takes import make_take
from tests.support.formatters import FORMATTERS, reformat
from tests.support.properties import json_values, quick

SCHEMA = {"type": "object", "properties": {"why": {}, "answer": {}}}


def store(root, **settings):
    return Cassettes(Project(root, Settings(**settings))).store("s")


def save(root, asked, reply):
    books, request = store(root), Request("POST", "https://tool.example/", {}, json.dumps(asked).encode())
    take, _ = make_take(
        request, Response(200, {}, [json.dumps(reply).encode()]), books.cassettes.scrubber, at=0
    )
    books.change(books.keying.key(request), request, lambda _: [take])
    return request


def without_layouts(root):
    """Leave the files as they were written before they had one."""
    for path in root.rglob("*.json"):
        path.write_text(re.sub(r',\n "layout":".*"', "", path.read_text()))


@quick
@given(st.lists(json_values), st.lists(json_values), st.sampled_from(sorted(FORMATTERS)))
def test_a_reply_and_its_request_come_back_as_they_were(tmp_path_factory, asked, reply, formatter):
    root = tmp_path_factory.mktemp("store")
    in_a_part = {"text": "long " * 300, "schema": SCHEMA, "top_p": 1.0}
    request = save(root, {"z": asked, "messages": [in_a_part]}, {"z": reply, "a": [1.0, 2**70 + 1, -0.0]})
    [before] = store(root)
    reformat(root, formatter)
    [after] = store(root)
    assert after.recording.takes[0].content == before.recording.takes[0].content
    assert json.dumps(json.loads(after.request().body)).encode() == request.body


def test_a_reply_that_a_person_edited_is_not_put_back(tmp_path):
    save(tmp_path, {}, {"z": "yes", "a": 1.0})
    reformat(tmp_path, "pretty-format-json")
    [path] = tmp_path.rglob("s/*.json")
    path.write_text(path.read_text().replace('"yes"', '"no"').replace('"a": 1.0', '"a": 2'))
    [found] = store(tmp_path)
    assert found.recording.takes[0].content == b'{"z": "no", "a": 2}'


@pytest.mark.parametrize("formatter", ["pretty-format-json", "sorted, in our indent", "jq -S"])
def test_an_older_recording_whose_keys_were_sorted_is_named(tmp_path, formatter):
    save(tmp_path, {}, {"z": 1, "a": 2})
    without_layouts(tmp_path)
    reformat(tmp_path, formatter)
    with pytest.raises(DamagedFile, match=r"cassettes/s/\w+\.json has been rewritten") as raised:
        list(store(tmp_path))
    assert "record the" not in str(raised.value)


@pytest.mark.parametrize("formatter", ["one line", "tabs", "CRLF"])
def test_an_older_recording_that_was_only_laid_out_anew_serves(tmp_path, formatter):
    save(tmp_path, {}, {"z": 1, "a": 2})
    without_layouts(tmp_path)
    reformat(tmp_path, formatter)
    [found] = store(tmp_path)
    assert found.recording.takes[0].content == b'{"z": 1, "a": 2}'


@pytest.mark.parametrize(
    ("asked", "named"),
    [
        ({"schema": SCHEMA}, r"\.json"),
        ({"tools": [{"text": "x" * 995, "schema": SCHEMA}]}, r"parts/\w+\.json"),
    ],
)
def test_an_older_request_that_was_sorted_is_named_before_a_new_rule_keys_it(tmp_path, asked, named):
    request = save(tmp_path, asked, "no object")
    without_layouts(tmp_path)
    reformat(tmp_path, "pretty-format-json")
    assert store(tmp_path).find(store(tmp_path).keying.key(request))
    masked = store(tmp_path, mask=["today"])
    with pytest.raises(DamagedFile, match=f"{named} has been rewritten"):
        masked.find(masked.keying.key(request))
