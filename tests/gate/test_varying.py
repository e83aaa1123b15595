"""A field is offered to `ignore_fields` only where that hides nothing."""

import pytest

from harness.explain.survey import Recorded, Survey
from harness.proof.varying import _Pair, _rules


def offered(path, steady=(), elsewhere=(), is_whole=True):
    pair = _Pair("demo", None, None, {path: "4821"}, {path: "5930"})
    others = Survey([Recorded("other", "", leaves) for leaves in elsewhere], is_whole)
    return _rules([pair], list(steady), others)["ignore_fields"]


def test_a_field_that_always_varies_is_offered():
    assert offered("metadata.run", steady=[{"metadata.user": "ann"}]) == ["metadata.run"]


@pytest.mark.parametrize(
    "path", ["messages[2].content[0].content", "input[1].output", "contents[0].parts[0].text", "inputText"]
)
def test_the_conversation_is_never_offered(path):
    assert offered(path) == []


@pytest.mark.parametrize(
    "others", [{"steady": [{"seed": "7"}]}, {"elsewhere": [{"seed.of": "7"}]}, {"is_whole": False}], ids=str
)
def test_a_field_that_may_be_steady_in_another_recording_is_not_offered(others):
    assert offered("seed", **others) == []
