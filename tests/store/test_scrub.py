import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from harness.errors import DamagedFile
from harness.files import write_whole
from harness.models import Request, Response
from harness.rewrite.secrets.credentials import PLACEHOLDER, is_credential_variable, noted_variables
from harness.rewrite.secrets.scrub import Scrubber
from harness.store.takes import make_take
from tests.support.properties import quick

SECRET = 'sk-"odd"/é+secret'


def stored_reply(scrubber, body):
    request = Request("GET", "https://tool.example/items", {}, b"")
    return make_take(request, Response(200, {}, [body]), scrubber, at=0)[0].content


@pytest.mark.parametrize(
    "name",
    [
        "OPENAI_API_KEY",
        "HF_TOKEN",
        "AWS_SECRET_ACCESS_KEY",
        "AWS_ACCESS_KEY_ID",
        "AWS_BEARER_TOKEN_BEDROCK",
        "DB_PASSWORD",
    ],
)
def test_credential_variables(name):
    assert is_credential_variable(name)


@pytest.mark.parametrize(
    "name", ["PATH", "MAX_TOKENS", "SORT_KEY", "OPENAI_BASE_URL", "API_KEY_FILE", "KEYBOARD"]
)
def test_other_variables(name):
    assert not is_credential_variable(name)


@quick
@given(st.text(), st.text(), st.booleans(), st.sampled_from(["messages", "query"]))
def test_a_secret_in_a_body_gives_the_request_that_its_placeholder_gives(before, after, ascii_only, field):
    scrubber = Scrubber()
    scrubber.learn(SECRET)
    body = json.dumps({field: before + SECRET + after}, ensure_ascii=ascii_only).encode()
    clean = scrubber.request(Request("POST", "https://tool.example/", {}, body))
    assert json.loads(clean.body) == {field: before + PLACEHOLDER + after}


@quick
@given(st.text("ab1 []red"))
def test_scrubbing_twice_is_scrubbing_once(text):
    scrubber = Scrubber([r"[a-z]+", r"\d"])
    assert scrubber.text(scrubber.text(text)) == scrubber.text(text)


@pytest.mark.parametrize("value", ["ollama", "password", "not-needed"])
def test_a_stand_in_for_a_key_does_not_mangle_prose(monkeypatch, value):
    monkeypatch.setenv("SOME_API_KEY", value)
    assert Scrubber().text(f"Reset my {value}.") == f"Reset my {value}."


@pytest.mark.parametrize(
    "body",
    [
        b'{"accessToken": "canary-1234"}',
        b"<Credentials><SecretAccessKey>canary-1234</SecretAccessKey></Credentials>",
        b"access_token=canary-1234&scope=all",
    ],
)
def test_issued_tokens_are_replaced_and_learned(body):
    scrubber = Scrubber()
    stored, stand_in = stored_reply(scrubber, body), scrubber.text("canary-1234")
    assert "canary" not in stand_in
    assert stored == body.replace(b"canary-1234", stand_in.encode())


def test_a_tools_page_token_is_data():
    assert stored_reply(Scrubber(), b'{"token": "page-2-of-9"}') == b'{"token": "page-2-of-9"}'


@pytest.mark.parametrize(
    "body",
    [
        {"messages": [], "api_key": "canary-1234"},
        {"messages": [], "mcp_servers": [{"authorization_token": "canary-1234"}]},
        {"tools": [{"headers": {"Authorization": "Bearer canary-1234"}}]},
        {"user": {"password": "canary-1234"}},
        {"token": "canary-1234"},
    ],
)
def test_a_credential_in_a_field_is_not_kept(body):
    scrubber = Scrubber()
    clean = scrubber.request(Request("POST", "https://tool.example/", {}, json.dumps(body).encode()))
    assert b"canary" not in clean.body
    assert scrubber.request(clean) == Scrubber().request(clean) == clean


def test_a_setting_named_key_is_no_secret(monkeypatch):
    monkeypatch.setenv("MODEL_KEY", "claude-sonnet-4-5-20250929")
    monkeypatch.setenv("TENANT_KEY", "northwind")
    monkeypatch.setenv("SECRET_KEY", "development")
    text = "claude-sonnet-4-5-20250929 northwind development"
    assert Scrubber().text(text) == text


@pytest.mark.parametrize("content", [b"<<<<<<< HEAD\n=======\n", b"\xff\xfe"])
def test_a_damaged_note_of_a_variable_is_named(tmp_path, content):
    write_whole(tmp_path / "_credentials/TOOL_TOKEN", content)
    with pytest.raises(DamagedFile, match="TOOL_TOKEN is damaged"):
        noted_variables(tmp_path)
