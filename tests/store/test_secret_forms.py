"""Secrets in every place and encoding: none is stored, and replay sends what the live app did."""

import base64
import gzip
import html
import json
import re
import string
import tempfile
import uuid
import zlib
from pathlib import Path
from urllib.parse import quote, quote_plus, unquote, unquote_plus, urlsplit

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from harness.models import Headers, Request, Response
from harness.providers.decode import decode
from harness.settings import Project
from harness.store.cassettes import Cassettes
from harness.store.scrub import Scrubber
from harness.store.spellings import Finder
from harness.store.substitution import replaced
from harness.store.sweep import Sweep
from harness.store.takes import make_take
from tests.support.made_up import files_with, jwt, opaque
from tests.support.properties import quick
from tests.support.provider import events

TOOL, MODEL = "https://tool.example/items", "https://api.openai.com/v1/chat/completions"
JSON = {"content-type": "application/json"}


def percent(text):
    return quote(text, safe="")


def b64(text):
    return base64.b64encode(text.encode()).decode()


def unb64(text):
    return base64.b64decode(text).decode()


# Each with its inverse.
ENCODINGS = {
    "plain": (str, str),
    "percent": (percent, unquote),
    "form": (quote_plus, unquote_plus),
    "percent twice": (lambda t: percent(percent(t)), lambda t: unquote(unquote(t))),
    "small hex digits": (lambda t: re.sub("%..", lambda m: m[0].lower(), percent(t)), unquote),
    "json": (lambda t: json.dumps(t).replace("/", "\\/").replace("+", "\\u002B"), json.loads),
    "html": (lambda t: html.escape(t).replace("/", "&#x2F;").replace("=", "&#61;"), html.unescape),
    "base64": (b64, unb64),
    "base64 in lines": (lambda t: base64.encodebytes(t.encode()).decode(), unb64),
    "base64 for URLs": (
        lambda t: base64.urlsafe_b64encode(t.encode()).decode(),
        lambda t: base64.urlsafe_b64decode(t + "==").decode(),
    ),
    "base64 in a URL": (lambda t: percent(b64(t)), lambda t: unb64(unquote(t))),
    "a URL in base64": (lambda t: b64(percent(t)), lambda t: unquote(unb64(t))),
    "hex": (lambda t: t.encode().hex(), lambda t: bytes.fromhex(t).decode()),
}
PLACES = {
    "json": lambda text: Response(200, JSON, [json.dumps({"note": text}).encode()]),
    "json in json": lambda text: Response(200, JSON, [json.dumps([json.dumps([text])]).encode()]),
    "text": lambda text: Response(200, {"content-type": "text/plain"}, [text.encode()]),
    "header": lambda text: Response(302, {"location": percent(text)}),
    "stream": lambda text: Response(
        200, {"content-type": "text/event-stream"}, events(*re.findall("(?s).{1,5}", text))
    ),
    "binary": lambda text: Response(200, {}, [b"\0\xff" + text.encode()]),
    "gzip": lambda text: Response(200, {}, [gzip.compress(text.encode())]),
    "deflate": lambda text: Response(200, {}, [zlib.compress(text.encode())]),
}
secrets = st.builds(
    lambda seed, marks: "".join(opaque(f"{seed} {n}", 9) + mark for n, mark in enumerate([*marks, ""])),
    st.integers(),
    st.lists(
        st.sampled_from(["/", "+", "=", "-", "_", " ", "&", '"', "\\", "%", "é", ""]), min_size=1, max_size=4
    ),
)
surroundings = st.text("xyz ", max_size=70).map(lambda text: text + " ")


@settings(quick, max_examples=400)
@given(secrets, surroundings, surroundings, st.sampled_from(sorted(ENCODINGS)), st.booleans())
def test_a_value_is_replaced_in_any_encoding_and_the_rest_still_decodes(
    secret, before, after, name, is_alike
):
    encode, read = ENCODINGS[name]
    other = re.sub("[A-Za-z0-9]", "q", secret) if is_alike else "a-marker"
    finder = Finder()
    finder.add(secret)
    text = encode(f"{before}{secret} {after}")
    assert read(replaced(text, finder.spans(text, lambda _: other))) == f"{before}{other} {after}"


def test_thousands_of_values_are_all_found():
    finder, values = Finder(), [opaque(n) for n in range(2000)] + ["ab-cd-ef-gh"]
    for value in values:
        finder.add(value)
    assert finder.values_in(f"x{values[0]}y {b64(values[999])} {values[-1]}") == {
        *values[:1000:999],
        values[-1],
    }


@settings(quick, max_examples=120)
@given(
    secrets,
    st.sampled_from(sorted(ENCODINGS)),
    st.sampled_from(sorted(PLACES)),
    st.sampled_from(["sent before", "handed before", "sent after", "handed after"]),
    surroundings,
)
def test_a_secret_is_in_no_file_however_it_is_spelled_and_whenever_it_is_known(
    secret, encoding, place, how, before
):
    def learn():
        if how.startswith("sent"):
            cassettes.scrubber.request(Request("GET", TOOL, {"authorization": f"Bearer {secret}"}, b""))
        else:
            take_of({"password": secret}, scrubber=cassettes.scrubber)

    with tempfile.TemporaryDirectory() as folder:
        cassettes, text = Cassettes(Project.at(Path(folder))), ENCODINGS[encoding][0](before + secret)
        if how.endswith("before"):
            learn()
        body = json.dumps({"messages": [{"role": "user", "content": text + "." * 1000}]}).encode()
        asked = cassettes.identify(Request("POST", f"{MODEL}?note={percent(text)}", {}, body))
        take, _ = make_take(asked.request, PLACES[place](text), cassettes.scrubber, at=0)
        cassettes.store("demo").change(asked.key, asked.request, lambda _: [take], case="a")
        if how.endswith("after"):
            learn()
            Sweep(cassettes, since=0).run()
        assert files_with(Path(folder), secret, secret.encode().hex(), secret[-9:]) == []
        [take] = cassettes.store("demo").find(cassettes.identify(asked.raw).key).recording.takes
        if place == "stream":
            assert text != decode(asked.request, take.response()).text


def take_of(body, headers=(), url=TOOL, status=200, scrubber=None):
    content = body.encode() if isinstance(body, str) else json.dumps(body).encode()
    response = Response(status, Headers(dict(headers).items()), [content])
    return make_take(Request("GET", url, {}, b""), response, scrubber or Scrubber(), at=0)[0]


S, HEX = opaque("secret"), opaque("hex", 40, "0123456789abcdef")
WORDS = "correct horse battery staple"


@pytest.mark.parametrize(
    ("secret", "reply"),
    [
        *(
            (S, {"body": {"data": [{name: S}]}})
            for name in (
                "token",
                "client_token",
                "SecretString",
                "secret",
                "value",
                "nextPageToken",
                "apiKey",
            )
        ),
        (HEX, {"body": {"token": HEX}}),
        (HEX, {"body": {"value": f"stripe-{HEX}"}}),
        (HEX, {"body": {"value": HEX}, "url": "https://vault.example/secrets/db"}),
        (HEX, {"body": {"Parameter": {"Name": "/app/db/password", "Value": HEX}}}),
        (HEX, {"body": {"result": HEX}, "url": "tool://python/app:get_api_key"}),
        (S, {"body": {"credentials": {"stripe": S}}}),
        (S, {"body": {"tokens": [S]}}),
        (S, {"body": {"SecretString": json.dumps({"user": "ada", "pw": S})}}),
        (S, {"body": {"dsn": f"postgres://app:{S}@db:5432/shop"}}),
        ("hunter2", {"body": {"dsn": "postgres://app:hunter2@db/shop"}}),
        ("warehouse", {"body": {"password": "warehouse"}}),
        (WORDS, {"body": {"password": WORDS}}),
        (WORDS, {"body": {"token": WORDS}}),
        (S, {"body": {}, "headers": {"x-token": S}}),
        (S, {"body": {}, "headers": {"Set-Cookie": f"id={S}; HttpOnly"}}),
        (S, {"body": {}, "headers": {"link": f"<https://tool.example/?sig={S}>; rel=next"}}),
        (S, {"body": f'<form><input type="hidden" name="csrf_token" value="{S}"></form>'}),
        (S, {"body": f"<Reply><SessionToken>{S}</SessionToken></Reply>"}),
        (S, {"body": f"HOST=db\nexport API_TOKEN={S}\n"}),
        (S, {"body": f'data: {{"text": "Your key: {S}."}}\n\n'}),
        (S, {"body": {"note": "Use " + "ghp" + f"_{S}abcd to push."}}),
        (S, {"body": {"note": "sk" + f"-ant-api03-{S}"}}),
        (S, {"body": {"note": f"-----BEGIN PRIVATE {'KEY'}-----\n{S}\n-----END PRIVATE KEY-----\n"}}),
        (opaque("signature", 43), {"body": {"note": jwt({"sub": "ada"})}}),
    ],
)
def test_a_secret_that_an_effect_hands_out_is_not_stored(secret, reply):
    take = take_of(**reply)
    assert secret not in take.model_dump_json()
    assert take.issued


@pytest.mark.parametrize(
    "body",
    [
        {"id": S, "etag": S, "sha": HEX, "next_cursor": S, "request_id": str(uuid.UUID(int=7**40))},
        {"value": HEX, "key": str(uuid.UUID(int=7**40))},
        {"value": "A long sentence that says nothing secret at all", "key": "reports/2024/summary-final.pdf"},
        {"value": "claude-sonnet-4-5-20250929", "key": "getUserAccountSettings"},
        {"value": opaque("picture", 4000), "key": f"uploads/{HEX}.pdf"},
        {"secret": "confidential", "pass": "accepted", "url": "http://shop:8080?to=ada@example.com"},
        {"token_type": "urn:ietf:params:oauth:jwt", "token": "warehouse", "secret_name": "prod-database-1"},
        {"token": "https://login.example/oauth2/token", "secret": "****************"},
        {"password": "Enter your password here", "errors": {"token": "must be at least 8 characters"}},
        {"file": "token = read_token_from_header(request)\npassword: os.environ['PASSWORD']"},
        {"text": "See sk-learn-is-a-library-for-machine-learning and postgres://user:password@host/db"},
    ],
)
def test_ordinary_data_is_stored_as_it_came(body):
    assert json.loads(take_of(body).content) == body


def test_a_name_under_not_secret_is_left_alone():
    take = take_of({"Token": S, "secret": HEX}, scrubber=Scrubber(not_secret=["token"]))
    assert [S in str(take.data), HEX in str(take.data)] == [True, False]


@pytest.mark.parametrize(
    ("secret", "shape"),
    [
        (HEX, "[0-9a-f]{40}"),
        ("sk" + f"_live_{S}", "sk.live_[A-Za-z0-9]{32}"),
        ("AKIA" + opaque(1, 16, string.ascii_uppercase), "AKIA[A-Z]{16}"),
        (f"tok_{S}", "tok_[A-Za-z0-9]{32}"),
        (str(uuid.UUID(int=7**45, version=4)), "[0-9a-f]{8}-[0-9a-f]{4}-4[0-9a-f]{3}-[89ab][0-9a-f-]{16}"),
        (b64(S), "[A-Za-z0-9]{43}="),
    ],
    ids=range(6),
)
def test_a_stand_in_keeps_the_shape_and_nothing_else(secret, shape):
    stand_in = take_of({"token": secret}).data["token"]
    assert re.fullmatch(shape, stand_in)
    assert sum(map(str.__eq__, stand_in[8:], secret[8:])) < len(secret) / 3
    assert take_of({"token": secret}).data["token"] == stand_in  # in any worker, and any run


def test_a_jwt_keeps_its_claims_and_an_address_its_parts():
    token = jwt({"sub": "ada"})
    stored = take_of({"token": token, "url": "postgres://app:p%40ss%2Fw0rd@db:5432/shop"}).data
    assert stored["token"] != token
    assert stored["token"].split(".")[:2] == token.split(".")[:2]
    url = urlsplit(stored["url"])
    assert (url.username, url.hostname, url.port, url.path) == ("app", "db", 5432, "/shop")
    assert "w0rd" not in url.password


def test_a_password_that_can_be_guessed_cannot_be_tried_against_its_stand_in():
    assert len({take_of({"password": "hunter2024"}).data["password"] for _ in range(3)}) == 3
