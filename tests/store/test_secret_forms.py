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
from harness.rewrite.secrets.finder import Finder
from harness.rewrite.secrets.scrub import Scrubber
from harness.rewrite.substitution import replaced
from harness.settings import Project
from harness.store.cassettes import Cassettes
from harness.store.takes import make_take
from harness.upkeep.sweep import Sweep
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


@settings(quick, max_examples=60)
@given(secrets, surroundings, st.sampled_from(sorted(ENCODINGS)))
def test_a_value_is_found_alike_among_hundreds_of_others(secret, before, name):
    alone, crowded, others = Finder(), Finder(), [opaque(n) for n in range(120)]
    alone.add(secret)
    for value in [secret, *others]:
        crowded.add(value)
    text = ENCODINGS[name][0](before + secret)
    spans = crowded.spans(f"{text} {' '.join(others)}", str.swapcase)
    assert spans[: -len(others)] == alone.spans(text, str.swapcase) != []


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
        (HEX, {"body": {"credentials": {"key": HEX}}}),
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
        *(
            (value, {"body": {name: value}})
            for name, value in [
                ("secret", "Purple monkey dishwasher sunrise"),
                ("SecretString", "Tr0ub4dor and 3 Horses Go?"),
                ("password", "open sesame 42"),
                ("password", "correct_horse_battery_staple"),
                ("password", "{" + S + "}"),
                ("value", HEX),
                ("value", opaque(1, 32, string.ascii_lowercase)),
                ("secret_id", str(uuid.UUID(int=7**40))),
                ("primaryKey", S),
            ]
        ),
        (S[10:], {"body": {"dsn": f"postgres://app:{S[:10]}/{S[10:]}@db/shop"}}),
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
        {"value": str(uuid.UUID(int=7**40)), "doc_key": str(uuid.UUID(int=7**39)), "key": HEX},
        {"public_key": S, "idempotency_key": HEX, "primary_key": "customer_id", "value": "1" * 40},
        {"password": "${DB_PASSWORD}", "secret": "<your secret>", "url": "http://shop:80/a@b.example"},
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


def test_what_an_error_says_of_a_password_and_an_id_that_the_app_asked_about_are_stored():
    assert take_of({"password": "is too short"}, status=422).data == {"password": "is too short"}
    assert take_of({"key": HEX}, url=f"{TOOL}/{HEX}").data == {"key": HEX}


def basic(login):
    return {"authorization": f"Basic {b64(login)}"}


@pytest.mark.parametrize(
    ("query", "headers"),
    [
        (f"?key={HEX}", {}),
        (f"?code={HEX}", {}),
        *(("", {name: HEX}) for name in ("x-key", "dd-application-key", "x-session-id")),
        ("", basic(f"{HEX}:X")),
        *(("", {"authorization": form % HEX}) for form in ('Token token="%s"', "Bot id:%s", "ApiKey key=%s")),
    ],
)
def test_a_key_in_hex_is_known_however_it_is_sent(query, headers):
    scrubber = Scrubber()
    scrubber.request(Request("GET", TOOL + query, headers, b""))
    assert HEX not in take_of({"blob": HEX}, scrubber=scrubber).model_dump_json()


def test_an_id_in_an_ignored_header_or_in_one_with_no_telling_name_is_data():
    scrubber = Scrubber(ignore_headers=["X-Session-Id"])
    scrubber.request(Request("GET", TOOL, {"x-session-id": HEX, "x-tenant": HEX}, b""))
    assert scrubber.text(HEX) == HEX


def test_a_key_in_a_jwts_claims_is_swept_from_its_stand_in(tmp_path):
    cassettes = Cassettes(Project.at(tmp_path))
    asked = cassettes.identify(Request("GET", TOOL, {}, b""))
    take = take_of({"token": jwt({"api_key": S})}, scrubber=cassettes.scrubber)
    cassettes.store("demo").change(asked.key, asked.request, lambda _: [take])
    cassettes.scrubber.learn(S)
    Sweep(cassettes, since=0).run()
    assert files_with(tmp_path, S) == []
    [take] = Cassettes(Project.at(tmp_path)).store("demo").find(asked.key).recording.takes
    assert take.data["token"] in [each.text for each in take.stand_ins]


@pytest.mark.parametrize(
    "value", ["data-warehouse", "customer_support", "internationalization", "New York City", "12345678"]
)
def test_a_variable_that_is_never_sent_and_could_be_a_label_is_left_alone(monkeypatch, value):
    monkeypatch.setenv("DB_PASSWORD", value)
    scrubber = Scrubber()
    scrubber.learn_from({"DB_PASSWORD": value})
    assert scrubber.text(f"One of {value}") == f"One of {value}"
    assert value not in scrubber.text(f"postgres://app:{value}@db")


@pytest.mark.parametrize("value", ["Tr0ub4dor&3", "s3cr3t-Passw0rd", WORDS, "my-secret", "xkqwzvbnmplrtdfg"])
def test_one_that_could_not_is_hidden(monkeypatch, value):
    monkeypatch.setenv("DB_PASSWORD", value)
    assert value not in Scrubber().text(f"It is {value}")


def test_a_phrase_is_hidden_once_it_is_sent_if_it_is_long_or_a_refusal_quotes_it(monkeypatch):
    monkeypatch.setenv("SHOP_TOKEN", "purple-monkey-dishwasher")
    scrubber = Scrubber()
    for key in ("purple-monkey-dishwasher", "acme-corp"):
        scrubber.request(Request("GET", TOOL, {"x-api-key": key}, b""))
    assert "monkey" not in scrubber.text("purple-monkey-dishwasher")
    assert take_of({"tenant": "acme-corp"}, scrubber=scrubber).data == {"tenant": "acme-corp"}
    assert b"acme" not in take_of({"error": "No such key: acme-corp"}, status=401, scrubber=scrubber).content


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


@quick
@given(st.text(min_size=8, max_size=20), st.text(), st.text())
def test_a_value_of_any_letters_is_found_in_any_text(value, before, after):
    finder = Finder()
    finder.add(value)
    assert finder.values_in(before + value + after) == {value}


def test_a_value_that_stands_plain_does_not_hide_another_under_escapes():
    finder = Finder()
    finder.add("sk-first-12345")
    finder.add("second/key+67890")
    text = "sk-first-12345 " + quote(quote("second/key+67890", safe=""))
    assert finder.values_in(text) == {"sk-first-12345", "second/key+67890"}
