"""Which credential an effect carried, its cookies, and the recordings that know of neither."""

import base64
import contextlib
import itertools
import json
import os
import time
from email.utils import formatdate

import httpx
import pytest
import time_machine

from harness.errors import CallRefused
from harness.models import Request, Response
from harness.rewrite.secrets.credentials import noted_variables
from harness.settings import Project
from harness.store.cassettes import Cassettes
from harness.store.takes import make_take
from tests.support.in_process import hooks_in_place, running
from tests.support.made_up import files_with, opaque
from tests.support.provider import Reply, completion

GUEST, ADMIN = opaque("guest"), opaque("admin")
MODEL = "https://api.openai.com/v1/chat/completions"


@pytest.fixture
def run(tmp_path, monkeypatch):
    """Record with variables, or else replay with their placeholders. Give the result, or the problem."""

    def run(app, **variables):
        live = variables.pop("live", bool(variables))
        with monkeypatch.context() as patch, httpx.Client(verify=False) as client:
            for name, value in (
                variables or ({} if live else noted_variables(tmp_path / "cassettes"))
            ).items():
                patch.setenv(name, value)
            with running(tmp_path, live=live) as case, contextlib.suppress(CallRefused):
                return app(client)
        return case.ledger.problems[0].message

    return run


def bearer(token):
    return {"authorization": f"Bearer {token}"}


WAYS = {
    "header": lambda token: {"headers": bearer(token)},
    "basic": lambda token: {"auth": ("ada", token)},
    "own header": lambda token: {"headers": {"x-token": token}},
    "query": lambda token: {"params": {"k": token}},
    "body": lambda token: {"json": {"login": token}},
}


@pytest.mark.parametrize("way", WAYS)
@pytest.mark.parametrize("values", [(GUEST, ADMIN), ("hunter2024", "sesame-2025")], ids=["long", "short"])
def test_the_variable_counts_wherever_its_credential_is_sent(provider, run, way, values):
    def app(name):
        def send(client):
            client.get(f"{provider.url}/other", headers=bearer(os.environ["ADMIN_TOKEN"]))
            return client.post(provider.url, **WAYS[way](os.environ[name])).status_code

        return send

    provider.answer = lambda heard: Reply({})
    keys = dict(zip(["GUEST_TOKEN", "ADMIN_TOKEN"], values, strict=True))
    assert run(app("GUEST_TOKEN"), **keys) == run(app("GUEST_TOKEN")) == 200
    assert run(app("GUEST_TOKEN"), live=False, GUEST_TOKEN=opaque(1), ADMIN_TOKEN=opaque(2)) == 200
    assert "now sent with the credential from ADMIN_TOKEN" in run(app("ADMIN_TOKEN"))


def test_two_variables_with_one_value_are_one_credential(provider, run):
    def app(name):
        return lambda client: client.get(provider.url, headers=bearer(os.environ[name])).status_code

    provider.answer = lambda heard: Reply({})
    run(app("GH_TOKEN"), GH_TOKEN=GUEST, GITHUB_TOKEN=GUEST)
    assert run(app("GH_TOKEN")) == run(app("GITHUB_TOKEN")) == 200


def test_a_key_that_is_read_from_a_dotenv_file_may_be_a_variable_elsewhere(tmp_path, provider, run):
    def app(client):
        return client.get(provider.url, headers=bearer(os.environ.get("SHOP_TOKEN", GUEST))).status_code

    provider.answer = lambda heard: Reply({})
    (tmp_path / ".env").write_text(f"SHOP_TOKEN={GUEST}\n")
    assert run(app, live=True) == run(app) == 200
    (tmp_path / ".env").unlink()
    assert run(app, live=False, SHOP_TOKEN="made-up") == 200


def test_a_token_that_the_app_mints_is_one_credential_and_is_not_none(provider, run):
    numbers = itertools.count()
    provider.answer = lambda heard: Reply({})

    def app(client):
        return client.get(provider.url, headers=bearer(opaque(next(numbers)))).status_code

    assert run(app, live=True) == run(app) == 200
    assert "now sent with no credential" in run(lambda client: client.get(provider.url))


def test_a_token_counts_as_the_variable_that_it_was_given_for(provider, run):
    numbers, roles = itertools.count(), {}

    def answer(heard):
        if heard.path == "/me":
            return Reply({"is": roles[heard.headers["authorization"].split()[1]]})
        token = opaque(next(numbers))
        roles[token] = "admin" if heard.json["password"] == ADMIN else "guest"
        return Reply({"token": token})

    def app(name):
        def send(client):
            tokens = {
                each: client.post(f"{provider.url}/login", json={"password": os.environ[each]}).json()[
                    "token"
                ]
                for each in ("GUEST_PASSWORD", "ADMIN_PASSWORD")
            }
            return client.get(f"{provider.url}/me", headers=bearer(tokens[name])).json()["is"]

        return send

    provider.answer, keys = answer, {"GUEST_PASSWORD": GUEST, "ADMIN_PASSWORD": ADMIN}
    assert run(app("GUEST_PASSWORD"), **keys) == run(app("GUEST_PASSWORD"), **keys) == "guest"
    assert run(app("GUEST_PASSWORD")) == "guest"
    assert [heard.path for heard in provider.heard].count("/me") == 1
    assert "ADMIN_PASSWORD" in run(app("ADMIN_PASSWORD"))


def routes(provider, **replies):
    """Answer each path with its reply, and any other with the credentials that came."""

    def answer(heard):
        if "completions" in heard.path:
            return heard.prompt
        said = {"is": [ADMIN in str(heard.headers), "cookie" in heard.headers]}
        reply = replies.get(heard.path.strip("/"), said)
        reply = reply(heard) if callable(reply) else reply
        return reply if isinstance(reply, Reply) else Reply(reply)

    provider.answer = answer


def test_another_token_that_the_same_reply_handed_out_is_a_miss(provider, run):
    def app(name):
        def send(client):
            token = client.get(f"{provider.url}/tenant").json()[name]
            return client.get(f"{provider.url}/me", headers=bearer(token)).json()["is"][0]

        return send

    routes(provider, tenant={"guest_token": GUEST, "admin_token": ADMIN})
    assert run(app("guest_token"), live=True) is run(app("guest_token")) is False
    assert "another that a reply handed out" in run(app("admin_token"))


def test_an_effect_is_sent_again_with_a_token_from_another_reply(provider, run):
    def app(name):
        def send(client):
            token = client.get(f"{provider.url}/{name}").json()["token"]
            return client.get(f"{provider.url}/me", headers=bearer(token)).json()["is"][0]

        return send

    routes(provider, guest={"token": GUEST}, admin={"token": ADMIN})
    assert [run(app("guest"), live=True), run(app("admin"), live=True)] == [False, True]


@pytest.mark.parametrize("by", ["token", "cookie"])
def test_the_session_of_another_login_is_a_miss(provider, run, by):
    def app(name):
        def send(client):
            headers = {}
            for user in ("guest", "admin"):
                reply = client.post(f"{provider.url}/login", json={"user": user})
                client.cookies.clear()
                headers[user] = bearer(reply.json()["token"]) if by == "token" else cookie(reply)
            return client.get(f"{provider.url}/me", headers=headers[name]).status_code

        return send

    def cookie(reply):
        return {"cookie": f"sid={reply.cookies['sid']}"}

    def login(heard):
        value = opaque(len(provider.heard))
        return {"token": value} if by == "token" else Reply({}, headers={"set-cookie": f"sid={value}"})

    routes(provider, login=login)
    assert run(app("guest"), live=True) == run(app("guest"), live=True) == run(app("guest")) == 200
    assert [heard.path for heard in provider.heard].count("/me") == 1
    assert "another that a reply handed out" in run(app("admin"))


def test_what_a_login_hands_out_beside_its_token_stays_apart_though_it_is_new_each_time(provider, run):
    def app(place):
        def send(client):
            projects = client.post(f"{provider.url}/login").json()["projects"]
            return client.get(f"{provider.url}/projects/{projects[place]['key']}").status_code

        return send

    def login(heard):
        token, *keys = (opaque(f"{len(provider.heard)} {n}") for n in range(3))
        return {"token": token, "projects": [{"key": key} for key in keys]}

    routes(provider, login=login)
    assert run(app(0), live=True) == run(app(0), live=True) == run(app(0)) == 200
    assert len(provider.heard) == 3
    assert "has no recording" in run(app(1))


@pytest.mark.parametrize("value", [ADMIN, "abc123"], ids=["long", "short"])
def test_a_cookie_that_the_app_no_longer_sends_back_is_a_miss(provider, run, value):
    def app(keeps):
        def send(client):
            client.get(f"{provider.url}/enter")
            if not keeps:
                client.cookies.clear()
            return client.get(f"{provider.url}/me").json()["is"][1]

        return send

    routes(provider, enter=Reply({}, headers={"set-cookie": f"session={value}"}))
    assert run(app(keeps=True), live=True) is run(app(keeps=True)) is True
    assert "recorded with the cookie session" in run(app(keeps=False))


def test_a_cookie_that_a_jar_keeps_from_other_cases_counts_in_no_order(tmp_path, provider):
    provider.answer = lambda heard: Reply({}, headers={"set-cookie": f"lb={opaque(len(provider.heard))}"})
    for order in ("abc", "cba", "acb", "b"):
        with hooks_in_place(tmp_path, live=order == "abc") as run, httpx.Client(verify=False) as client:
            for name in order:
                with run.case(name):
                    assert [client.get(f"{provider.url}/{n}").status_code for n in range(2)] == [200, 200]


def test_a_cookie_of_the_apps_own_counts_though_a_reply_has_set_that_name(provider, run):
    def app(currency):
        def send(client):
            client.get(f"{provider.url}/home")
            return client.get(f"{provider.url}/me", headers={"cookie": f"currency={currency}"}).status_code

        return send

    routes(provider, home=Reply({}, headers={"set-cookie": "currency=EUR"}))
    assert run(app("EUR"), live=True) == run(app("EUR")) == 200
    assert "has no recording" in run(app("USD"))


@pytest.mark.parametrize(
    ("before", "after", "words"),
    [
        ({"auth": ("guest", ADMIN)}, {"auth": ("admin", ADMIN)}, "for another user"),
        ({"headers": {"x-api-key": ADMIN}}, {"headers": bearer(ADMIN)}, "in header authorization"),
        ({}, {"headers": {"cookie": f"session={ADMIN}"}}, "now sent with the credential from ADMIN_TOKEN"),
    ],
)
def test_the_user_and_the_place_of_a_credential_count(provider, run, before, after, words):
    routes(provider)
    run(lambda client: client.get(provider.url, **before), ADMIN_TOKEN=ADMIN)
    assert words in run(lambda client: client.get(provider.url, **after), live=False, ADMIN_TOKEN=ADMIN)


def test_a_user_from_a_variable_may_be_unset_in_replay(provider, run):
    def app(client):
        return client.get(provider.url, auth=(os.getenv("MAIL", ""), os.environ["SHOP_TOKEN"])).status_code

    routes(provider)
    assert run(app, MAIL="ada@example.com", SHOP_TOKEN=ADMIN) == run(app) == 200


def test_the_variable_counts_in_a_prompt_and_not_as_the_models_key(provider, run):
    def app(in_prompt, as_key):
        def send(client):
            body = {"model": "m", "messages": [{"role": "user", "content": os.environ[in_prompt]}]}
            url = f"{provider.url}/v1/chat/completions"
            return client.post(url, json=body, headers=bearer(os.environ[as_key])).status_code

        return send

    routes(provider)
    run(app("GUEST_TOKEN", "ADMIN_TOKEN"), GUEST_TOKEN=GUEST, ADMIN_TOKEN=ADMIN)
    assert run(app("GUEST_TOKEN", "GUEST_TOKEN")) == 200
    assert "now sent with the credential from ADMIN_TOKEN" in run(app("ADMIN_TOKEN", "GUEST_TOKEN"))


def test_like_requests_with_two_credentials_get_their_own_replies_in_any_order(provider, run):
    def app(*names):
        return lambda client: [client.get(provider.url, headers=bearer(os.environ[n])).json() for n in names]

    provider.answer = lambda heard: Reply([ADMIN in heard.headers["authorization"]])
    run(app("GUEST_TOKEN", "ADMIN_TOKEN"), GUEST_TOKEN=GUEST, ADMIN_TOKEN=ADMIN)
    assert run(app("ADMIN_TOKEN", "GUEST_TOKEN")) == [[True], [False]]


def test_a_take_that_does_not_say_which_credential_answers_any(tmp_path, provider, run):
    provider.answer = lambda heard: Reply({})
    run(lambda client: client.get(provider.url, headers=bearer(GUEST)), GUEST_TOKEN=GUEST)
    [path] = (tmp_path / "cassettes/demo").glob("*.json")
    recording = json.loads(path.read_text())
    del recording["takes"][0]["credentials"]
    path.write_text(json.dumps(recording))
    assert run(lambda client: client.get(provider.url).status_code) == 200


@pytest.mark.parametrize(
    ("text", "headers", "variables", "key"),
    [
        ("hi", {"X-OpenRouter-Title": "App"}, {}, "ea8ce60e238b48cd4c7593f91bf83c6f6f533a49"),
        ("the warehouse", {}, {"DB_PASSWORD": "warehouse"}, "b1a9105bdd86e1d2a014e93be809376f81b758a9"),
        (
            base64.b64encode(b"canary-0123456789").decode(),
            {},
            {"TOOL_TOKEN": "canary-0123456789"},
            "b9186c985d9a84cdd27df7d521718871e4cb95aa",
        ),
    ],
    ids=["title", "word", "base64"],
)
def test_a_recording_is_found_by_the_key_that_an_earlier_release_gave_it(
    tmp_path, run, text, headers, variables, key
):
    cassettes, request = Cassettes(Project.at(tmp_path)), Request("POST", MODEL, {}, b"{}")
    response = Response(200, {}, [json.dumps(completion("old").body).encode()])
    take, _ = make_take(request, response, cassettes.scrubber, at=0)
    cassettes.store("demo").change(key, request, lambda _: [take])
    reply = run(lambda c: c.post(MODEL, json={"messages": [text]}, headers=headers), live=False, **variables)
    assert reply.json() == completion("old").body


def test_an_apps_title_is_in_no_new_key(provider, run):
    def app(title):
        body = {"model": "m", "messages": [{"role": "user", "content": "hi"}]}
        url = f"{provider.url}/v1/chat/completions"
        return lambda client: client.post(url, json=body, headers={"X-OpenRouter-Title": title}).status_code

    assert run(app("One"), live=True) == run(app("Other")) == 200


def test_a_cookie_that_was_good_when_it_was_recorded_is_good_a_year_on(tmp_path, provider, run):
    def app(client):
        for path in cookies:
            client.get(provider.url + path)
        return {name: len(value) for name, value in client.cookies.items()}

    expires = formatdate(time.time() + 3600, usegmt=True)
    cookies = {
        "/in": f"sid={GUEST}; Expires={expires}",
        "/out": "old=1; Expires=Thu, 01 Jan 2015 00:00:00 GMT",
    }
    provider.answer = lambda heard: Reply({}, headers={"set-cookie": cookies[heard.path]})
    assert run(app, live=True) == {"sid": 32}
    with time_machine.travel(time.time() + 365 * 86400):
        assert run(app) == {"sid": 32}
    assert files_with(tmp_path, GUEST) == []


def test_a_stand_in_that_the_app_keeps_from_another_case_is_not_sent(tmp_path, provider, run):
    provider.answer = lambda heard: Reply({"token": GUEST})
    run(lambda client: client.get(provider.url), live=True)
    with hooks_in_place(tmp_path, live=True) as live, httpx.Client(verify=False) as client:
        with live.case("a"):
            token = client.get(provider.url).json()["token"]
        with live.case("b") as ledger, pytest.raises(CallRefused):
            client.get(f"{provider.url}/me", headers=bearer(token))
    assert [problem.kind for problem in ledger.problems] == ["restart"]
    assert len(provider.heard) == 1


def test_a_models_recorded_cookie_is_replayed_and_never_sent_to_it(provider, run):
    def app(*texts):
        def send(client):
            for text in texts:
                body = {"model": "m", "messages": [{"role": "user", "content": text}]}
                client.post(f"{provider.url}/v1/chat/completions", json=body)
            return list(client.cookies)

        return send

    provider.answer = lambda heard: Reply(completion("hi").body, headers={"set-cookie": f"bot={GUEST}"})
    assert run(app("one"), live=True) == run(app("one")) == run(app("one", "two"), live=True) == ["bot"]
    assert [heard.headers.get("cookie") for heard in provider.heard] == [None, None]
