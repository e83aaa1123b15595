"""Which misses have one cause, and when `ignore_fields` is offered for it."""

import json

import pytest

from harness.explain.misses import Explainer
from harness.models import Request, Response
from harness.settings import Project
from harness.store.cassettes import Cassettes
from harness.store.format import StoredRequest
from harness.store.takes import make_take

URL = "https://api.openai.com/v1/chat/completions"


def request(text="Say hi.", url=URL, **fields):
    body = {"model": "gpt-4o", "messages": [{"role": "user", "content": text}], **fields}
    return Request("POST", url, {"content-type": "application/json"}, json.dumps(body).encode())


@pytest.fixture
def explain(tmp_path):
    def run(*pairs, settings=""):
        (tmp_path / "pyproject.toml").write_text(f"[tool.harness]\n{settings}")
        store = Cassettes(Project.at(tmp_path)).store("demo")
        missed, used = [], {}
        for case, (old, new) in enumerate(pairs):
            asked = store.identify(old)
            take, _ = make_take(asked.request, Response(200, {}, [b"{}"]), store.cassettes.scrubber, at=0)
            found = store.change(asked.key, asked.request, lambda _, take=take: [take])
            missed.append((str(case), StoredRequest.of(store.identify(new).request)))
            used[str(case)] = [found.name[:12]]
        return Explainer(store).explain(missed, used)

    return run


@pytest.mark.parametrize(
    ("old", "new", "offered"),
    [
        ({"temperature": 0}, {"temperature": 0.5}, ["temperature"]),
        ({"seed": 1}, {"store": True}, ["seed", "store"]),
        ({"metadata": {"team": "red"}}, {"metadata": {"team": "blue"}}, ["metadata.team"]),
        ({}, {"stream_options": {"include_usage": True}}, ["stream_options"]),
        ({"model": "gpt-4o"}, {"model": "gpt-4.1"}, []),
        ({}, {"stream": True}, []),
        ({}, {"response_format": {"type": "json_object"}}, []),
        ({"system": "English"}, {"system": "French"}, []),
        ({"seed": 1}, {"seed": 2, "text": "Say bye."}, []),
        ({"url": "https://shop.test/pay", "cents": 5}, {"url": "https://shop.test/pay", "cents": 6}, []),
    ],
)
def test_ignore_fields_is_offered_only_for_options_and_mends_the_miss(explain, tmp_path, old, new, offered):
    [group] = explain((request(**old), request(**new)))
    assert sorted(group.ignore_fields) == offered
    (tmp_path / "pyproject.toml").write_text(f"[tool.harness]\nignore_fields = {json.dumps(offered)}")
    identify = Cassettes(Project.at(tmp_path)).identify
    assert (identify(request(**old)).key == identify(request(**new)).key) == bool(offered)


def test_the_line_keeps_what_the_project_ignores_already(explain):
    [group] = explain((request(seed=1), request(seed=2)), settings='ignore_fields = ["user"]')
    assert group.ignore_fields == ["user", "seed"]


def test_one_field_is_one_group_whatever_its_values(explain):
    swaps = [("a", "b"), ("a", "b"), ("c", "d"), ("c", "d"), ("c", "d")]
    pairs = [
        (request(f"Case {n}", model=old), request(f"Case {n}", model=new))
        for n, (old, new) in enumerate(swaps)
    ]
    [group] = explain(*pairs)
    assert (group.count, group.hint, group.also) == (5, None, [])
    assert [(edit.before, edit.after) for edit in group.edits] == [("c", "d"), ("a", "b")]


def test_two_edits_to_a_prompt_stay_two_groups(explain):
    words = ["red", "red", "blue", "blue"]
    pairs = [(request(f"{n} is green"), request(f"{n} is {word}")) for n, word in enumerate(words)]
    assert [group.edits[0].added for group in explain(*pairs)] == [["red"], ["blue"]]
