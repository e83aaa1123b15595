"""Of several names for a provider's key, replay sets one, and none if the project has set any."""

import json
import logging
import os

import httpx
import pytest
import yaml

from harness.imports.vcr_import import import_cassettes
from harness.session import Session
from harness.settings import Project
from harness.store.cassettes import Cassettes
from tests.support.provider import Reply

GEMINI = ("GEMINI_API_KEY", "GOOGLE_API_KEY")
COHERE = ("CO_API_KEY", "COHERE_API_KEY")
AWS = ("AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY")
CONTENTS = {"contents": [{"parts": [{"text": "Hi"}], "role": "user"}]}
MODEL_PATH = "/v1beta/models/gemini-2.5-flash:generateContent"
CALLS = {
    f"https://generativelanguage.googleapis.com{MODEL_PATH}": CONTENTS,
    "https://api.cohere.com/v2/chat": {"model": "command-r", "messages": []},
    "https://bedrock-runtime.us-east-1.amazonaws.com/model/m/converse": {"messages": []},
}
each_provider = pytest.mark.parametrize("names", [GEMINI, COHERE])
each_name = pytest.mark.parametrize("name", [*GEMINI, *COHERE])


@pytest.fixture
def root(tmp_path, monkeypatch):
    """A project that has imported a call to each of the providers."""
    for name in (*GEMINI, *COHERE, *AWS):
        monkeypatch.delenv(name, raising=False)
    interactions = [
        {
            "request": {"method": "POST", "uri": url, "body": json.dumps(body)},
            "response": {"status": {"code": 200}, "body": {"string": "{}"}},
        }
        for url, body in CALLS.items()
    ]
    (tmp_path / "old.yaml").write_text(yaml.dump({"interactions": interactions}))
    import_cassettes([tmp_path / "old.yaml"], Cassettes(Project.at(tmp_path)), "demo")
    return tmp_path


def replaying(root):
    return Session(Project.at(root)).placeholders.shown()


def those_set(names):
    return [name for name in names if name in os.environ.copy()]


def names_for(name):
    return GEMINI if name in GEMINI else COHERE


def test_googles_sdk_finds_one_key_and_logs_nothing(root, caplog):
    from google import genai

    with replaying(root), caplog.at_level(logging.WARNING):
        genai.Client().close()
        assert len(those_set(GEMINI)) == 1
    assert caplog.messages == []
    assert those_set(GEMINI) == []


def test_the_app_finds_its_own_name_after_the_sdk_has_asked_for_the_other(root, caplog):
    from google import genai

    with replaying(root), caplog.at_level(logging.WARNING):
        genai.Client().close()
        assert os.getenv("GEMINI_API_KEY")
        genai.Client().close()
    assert caplog.messages == []


@each_provider
def test_one_is_set_and_both_of_a_pair_that_belongs_together(root, names):
    with replaying(root):
        assert those_set(names) == [names[0]]
        assert sum(name in os.environ for name in reversed(names)) == 1
        assert those_set(AWS) == list(AWS)


@each_name
@pytest.mark.parametrize("read", [os.getenv, lambda name: os.environ[name]])
def test_it_is_the_one_that_the_app_reads(root, name, read):
    with replaying(root):
        assert read(name)
        assert those_set(names_for(name)) == [name]


@each_name
@pytest.mark.parametrize("by", ["shell", "file", "fixture", "default"])
def test_none_is_set_beside_the_projects_own(root, monkeypatch, name, by):
    if by == "shell":
        monkeypatch.setenv(name, "own")
    if by == "file":
        (root / ".env").write_text(f"{name}=own")
    with replaying(root):
        if by == "fixture":
            os.environ[name] = "own"
        if by == "default":
            os.environ.setdefault(name, "own")
        found = {each: os.getenv(each) for each in names_for(name)}
        os.environ.pop(name)
    assert found == dict.fromkeys(found) | {name: "own"}


@pytest.mark.parametrize(("first", "second"), [GEMINI, GEMINI[::-1]])
def test_a_test_that_deletes_one_name_has_the_other_until_it_deletes_that(root, first, second):
    with replaying(root), pytest.MonkeyPatch.context() as patch:
        patch.delenv(first, raising=False)
        assert those_set(GEMINI) == [second]
        patch.delenv(second, raising=False)
        assert [os.getenv(name) for name in GEMINI] == [None, None]
    assert those_set(GEMINI) == []


@pytest.mark.parametrize(
    ("paths", "expected"),
    [
        ({"GOOGLE_API_KEY": MODEL_PATH}, 1),
        ({"GOOGLE_API_KEY": "/maps"}, 2),
        ({"GOOGLE_API_KEY": MODEL_PATH, "GEMINI_API_KEY": MODEL_PATH.replace("flash", "pro")}, 2),
    ],
)
def test_both_are_set_where_a_recording_shows_that_the_app_has_two_keys(root, provider, paths, expected):
    provider.answer = lambda heard: Reply({"candidates": [{"content": {"parts": [{"text": "Hi"}]}}]})
    with pytest.MonkeyPatch.context() as patch, Session(Project.at(root), record=True) as session:
        for name, path in paths.items():
            patch.setenv(name, key := f"canary-{name.lower()}-0123456789")
            with session.scope("live", path):
                httpx.post(provider.url + path, json=CONTENTS, headers={"x-goog-api-key": key}, verify=False)
    with replaying(root):
        assert len(those_set(GEMINI)) == expected
