"""Vertex through google-genai, with Application Default Credentials from a token server on loopback."""

import asyncio
import json
import os
from datetime import UTC, datetime
from pathlib import Path
from urllib.parse import parse_qs

import google.auth
import google.auth.jwt
import pytest
import trustme
from google import genai
from google.auth.transport.requests import AuthorizedSession, Request
from google.oauth2 import service_account

from harness.host.clock import fixed_at
from harness.intercept import hooks
from harness.intercept.clients.google_auth_hook import NO_PROJECT
from harness.rewrite.secrets.credentials import PLACEHOLDER
from tests.support import replies
from tests.support.clients import Deck, outcome
from tests.support.provider import Provider, Reply

TOKEN = "fake-access-token-0123456789"


@pytest.fixture
def tokens():
    """Issues tokens, and stands where google-auth looks for a metadata server."""
    server = Provider()
    issued = {"access_token": TOKEN, "expires_in": 3600, "email": "app@shop.test", "scopes": []}

    def answer(heard):
        if heard.path.endswith("project-id"):
            return Reply(b"shop", headers={"content-type": "text/plain"})
        return Reply(issued, headers={"metadata-flavor": "Google"})

    server.answer = answer
    yield server
    server.close()


@pytest.fixture
def deck(tmp_path, monkeypatch, provider, tokens):
    for name in [name for name in os.environ if name.startswith(("GOOGLE_", "GCLOUD_", "GEMINI_", "GCE_"))]:
        monkeypatch.delenv(name)
    monkeypatch.setenv("CLOUDSDK_CONFIG", str(tmp_path / "gcloud"))
    # google-auth reads its variables for these once, as it is imported.
    metadata = "google.auth.compute_engine._metadata"
    monkeypatch.setattr(f"{metadata}._GCE_METADATA_HOST", f"127.0.0.1:{tokens.port}")
    monkeypatch.setattr(f"{metadata}._NO_GCE_CHECK", False)
    monkeypatch.setenv("GCE_METADATA_HOST", f"127.0.0.1:{tokens.port}")
    monkeypatch.setenv("GCE_METADATA_IP", f"127.0.0.1:{tokens.port}")
    provider.answer = lambda heard: Reply(replies.gemini("Hello").body)
    return Deck(tmp_path / "project")


@pytest.fixture
def key_file(deck, tmp_path, monkeypatch, tokens):

    key = trustme.CA(key_type=trustme.KeyType.RSA).private_key_pem.bytes().decode()
    account = {"type": "service_account", "project_id": "shop", "client_email": "app@shop.test"}
    path = tmp_path / "key.json"
    path.write_text(json.dumps(account | {"private_key": key, "token_uri": f"{tokens.url}/token"}))
    monkeypatch.setenv("GOOGLE_APPLICATION_CREDENTIALS", str(path))
    return path


def client(provider, **options):
    http = {"base_url": provider.url}
    return genai.Client(
        vertexai=True, location="us-central1", http_options=http, **{"project": "shop"} | options
    )


def by_sync(vertex):
    return vertex.models.generate_content(model="gemini-2.5-flash", contents="Hi").text


def by_async(vertex):
    async def ask():
        async with vertex.aio as aio:
            return (await aio.models.generate_content(model="gemini-2.5-flash", contents="Hi")).text

    return asyncio.run(ask())


@pytest.mark.parametrize("ask", [by_sync, by_async])
def test_vertex_replays_with_no_credentials(deck, provider, key_file, ask, monkeypatch):
    # The hooks of this pytest run lie beneath the deck's, and to them this is an unmarked test.
    with deck.recording():
        assert ask(client(provider)) == "Hello"
    assert provider.heard[0].headers["authorization"] == f"Bearer {TOKEN}"
    key_file.unlink()
    with deck.replaying():
        assert ask(client(provider)) == "Hello"


def test_a_suite_that_imports_google_auth_itself_replays_with_no_credentials(project, key_file):
    top = f"""
from google import genai
http = {{"base_url": "{project.provider.url}"}}
vertex = genai.Client(vertexai=True, project="shop", location="us-central1", http_options=http)
"""
    project.suite(
        'return vertex.models.generate_content(model="gemini-2.5-flash", contents="Hi").text', top=top
    )
    project.cases({"id": "a", "input": ""})
    no_probe = {"NO_GCE_CHECK": "true"}
    project.record(env=no_probe | {"GOOGLE_APPLICATION_CREDENTIALS": str(key_file)})
    assert "coverage 1/1, calls 1," in project.accept(env=no_probe).stdout


def test_the_token_is_not_recorded(deck, provider, key_file):
    with deck.recording():
        by_sync(client(provider))
    assert len(deck.takes()) == 1
    assert not [
        path for path in deck.root.rglob("*") if path.is_file() and TOKEN.encode() in path.read_bytes()
    ]


def test_a_metadata_server_is_asked_only_while_recording(deck, provider, tokens):
    assert deck.twice(lambda: by_sync(client(provider))) == "Hello"
    assert (tokens.heard[0].headers["metadata-flavor"], len(deck.takes())) == ("Google", 1)


def test_credentials_that_the_app_loads_itself_need_no_request(deck, provider, key_file):
    def app():
        own = service_account.Credentials.from_service_account_file(key_file, scopes=["all"])
        return AuthorizedSession(own).get(provider.url).status_code

    assert (deck.twice(app), len(deck.takes())) == (200, 1)


def test_the_placeholder_does_not_outlive_its_case(deck, provider, key_file):
    with deck.hooks(live=False):
        with deck.case():
            credentials, _ = google.auth.default(scopes=["all"])
            credentials.refresh(Request())
            assert (credentials.token, credentials.valid) == (PLACEHOLDER, True)
        by_sync(client(provider, credentials=credentials))  # an unmarked test
    assert provider.heard[0].headers["authorization"] == f"Bearer {TOKEN}"


def test_an_unmarked_test_gets_the_real_credentials(deck, key_file):
    with deck.hooks(live=False):
        credentials, project = google.auth.default()
    assert (type(credentials), project) == (service_account.Credentials, "shop")


def test_a_project_that_only_the_credentials_name_is_a_miss_until_it_is_set(
    deck, provider, key_file, monkeypatch
):
    def app():
        return by_sync(client(provider, project=google.auth.default()[1]))

    with deck.recording():
        app()
    with deck.replaying(problems=["miss"]) as ledger:
        outcome(app)
    assert NO_PROJECT in ledger.problems[0].message
    monkeypatch.setenv("GOOGLE_CLOUD_PROJECT", "shop")
    with deck.replaying():
        assert app() == "Hello"


def test_an_assertion_is_dated_with_the_real_time(deck, provider, tokens, key_file):
    before = datetime.now(UTC).replace(microsecond=0)
    with deck.recording(), fixed_at(datetime(2020, 1, 1, tzinfo=UTC)):
        by_sync(client(provider))
    claims = google.auth.jwt.decode(parse_qs(tokens.heard[0].body.decode())["assertion"][0], verify=False)
    assert claims["iat"] >= before.timestamp()


def test_every_module_of_google_auth_that_can_refresh_is_listed():
    root = Path(google.auth.__file__).parents[2]
    paths = [path for package in ("auth", "oauth2") for path in (root / "google" / package).rglob("*.py")]
    refreshing = [path for path in paths if "    def refresh(self, request" in path.read_text("utf-8")]
    modules = {".".join(path.relative_to(root).with_suffix("").parts) for path in refreshing}
    send_nothing = {f"google.auth.{name}" for name in ("_credentials_base", "api_key", "app_engine", "jwt")}
    assert modules - set(hooks._GOOGLE_CREDENTIALS) == send_nothing
