"""Forms, edits and masks, in process."""

import base64
import datetime
import json
import random
import socket
import subprocess
import sys
import uuid

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from vcr.cassette import Cassette
from vcr.request import Request

from harness.audit.accepted import Accepted, AcceptedRequest, text_of
from harness.audit.compare import Comparison
from harness.audit.contents import contents_of_items
from harness.audit.edits import edits_between
from harness.audit.forms import Mask, digest_of, masked
from harness.audit.observed import Difference, ObservedTest
from harness.audit.offline import Offline
from harness.audit.second_runs import twins_in
from harness.audit.varying import what_varies
from harness.audit.vcrpy.plays import Play
from harness.audit.vcrpy.requests import Forms
from harness.errors import DamagedFile
from tests.support.provider import completion

URL = "https://api.openai.com/v1/chat/completions"
SECRET = "sk-proj-" + "a1B2c3D4" * 6
DATA = st.recursive(
    st.none() | st.booleans() | st.integers(-3, 3) | st.sampled_from(["", "1", "true", "a", "a b", "null"]),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.sampled_from(["a", "b", "type"]), inner),
    max_leaves=8,
)


def form(body, url=URL, **headers):
    content = body if isinstance(body, bytes) else json.dumps(body)
    request = Request(
        "POST", url, content, {name.replace("_", "-"): value for name, value in headers.items()}
    )
    return Forms([request]).of(request)


def multipart(boundary, text):
    return f"--{boundary}\r\nContent-Disposition: form-data\r\n\r\n{text}\r\n--{boundary}--\r\n".encode()


@pytest.mark.parametrize(
    ("one", "other"),
    [
        (form({"a": 1, "b": 2}), form(b'{\n "b": 2.0,\n "a": 1}')),
        (form({}, user_agent="old", authorization="Bearer " + SECRET), form({}, user_agent="new")),
        (form({"api_key": SECRET}), form({"api_key": "dummy-key"})),
        (form({}, URL + "?appid=q8Zr2LmN4vXy01aB"), form({}, URL + "?appid=dummy0123456789ab")),
        (form({}, anthropic_beta="a,b"), form({}, anthropic_beta="b, a")),
        (form(multipart("abc", "text")), form(multipart("xyz", "text"))),
        (form(["/tmp/pytest-of-ann/pytest-3/a0/f"]), form(["/var/x/pytest-of-ci/pytest-0/popen-gw1/a0/f"])),
    ],
)
def test_these_are_one_request(one, other):
    assert digest_of(one) == digest_of(other)


@pytest.mark.parametrize(
    ("one", "other", "path"),
    [
        (form({"n": 1}), form({"n": "1"}), "n"),
        (form({"stream": 1}), form({"stream": True}), "stream"),
        (form({"a": "keep\n/tmp/pytest-of-a/pytest-1"}), form({"a": "drop\n/tmp/pytest-of-a/pytest-1"}), "a"),
        (form({"stop": None}), form({}), "stop"),
        (form({}, URL + "?v=1"), form({}, URL + "?v=2"), "URL"),
        (form({}, anthropic_beta="a"), form({}), "header anthropic-beta"),
        (form(multipart("abc", "old")), form(multipart("xyz", "new")), "body"),
        (form({"messages": ["a", "b"]}), form({"messages": ["new", "a", "b"]}), "messages[0]"),
        (
            form({"properties": {"a": {}, "b": {}}}),
            form({"properties": {"b": {}, "a": {}}}),
            "properties (order)[0]",
        ),
    ],
)
def test_these_differ_and_the_edit_says_where(one, other, path):
    assert digest_of(one) != digest_of(other)
    assert edits_between(one, other)[0].path == path


@settings(max_examples=200, derandomize=True, database=None, deadline=None)
@given(DATA, DATA)
def test_two_forms_have_an_edit_just_when_their_digests_differ(one, other):
    one, other = form({"x": one}), form({"x": other})
    assert bool(edits_between(one, other)) == (digest_of(one) != digest_of(other))


def test_an_edit_shows_no_key():
    [edit] = edits_between(form({"auth": {"key": "q8Zr2LmN4vXy01aB77"}}), form({}))
    assert "q8Zr" not in edit.before
    [edit] = edits_between(form({"text": f"Use {SECRET} now"}), form({"text": f"Use {SECRET[:-1]}Z now"}))
    assert (edit.before, edit.after) == ("(a credential)", "(another credential)")


@pytest.mark.parametrize(
    "value",
    [
        lambda chance: uuid.UUID(int=chance.getrandbits(128)),
        lambda chance: f"req_{chance.getrandbits(64):016x}",
        lambda chance: chance.randrange(10**9),
        lambda chance: chance.random(),
        lambda chance: f"{chance.randrange(10**4)}ms",
        lambda chance: base64.b64encode(chance.randbytes(16)).decode(),
        lambda chance: "".join(chance.choices("abcdefghijklmnopqrstuvwxyz", k=9)),
    ],
)
@pytest.mark.parametrize("template", ["{}", "Greet {} in French.", "Be brief.\nid={}\nBe kind."])
@pytest.mark.parametrize("seed", range(5))
def test_masks_cover_later_values_and_no_edit(value, template, seed):
    chance = random.Random(seed)
    forms = [form({"text": template.format(value(chance)), "n": 1}) for _ in range(12)]
    masks, is_unsteady = what_varies(*forms[:3])

    assert not is_unsteady
    assert len({digest_of(masked(each, masks)) for each in forms}) == 1
    for edited in (template.replace("{}", "{} never"), "Never " + template, template.upper() + "!"):
        other = form({"text": edited.format(value(chance)), "n": 1})
        assert digest_of(masked(other, masks)) != digest_of(masked(forms[0], masks))


@pytest.mark.parametrize(
    "layout",
    [
        "%Y-%m-%d",
        "%d-%m-%Y",
        "%A, %d %B %Y",
        "%d %b",
        "%d-%b-%Y",
        "%b",
        "%Y-%m-%dT00:00:00",
        "%Y-%m-%dT%H:%M:%S+00:00",
        "%Y.%m.%d",
        "%Y",
        "%m/%d/%y",
        "%c",
        "%Y年%m月%d日",
    ],
)
def test_a_date_is_masked_in_any_common_layout(layout):
    def on(days):
        day = datetime.datetime(2027, 1, 2, 11, 30) + datetime.timedelta(days, 3661 * (days > 0))
        return form({"text": f"Today is {day.strftime(layout)}. Answer in 3 words."})

    masks, is_unsteady = what_varies(on(0), on(0), on(400))

    assert not is_unsteady
    assert len({digest_of(masked(on(days), masks)) for days in range(0, 800, 7)}) == 1


@pytest.mark.parametrize(
    "values",
    [
        ("red, green", "green, red", "red, green"),
        (["a"], ["a", "b"], ["a"]),
        ("Describe the cat", "Describe the dog", "Describe the hen"),
        (300, 100, 100),  # it depends on the tests before it
        ("Orders today: 1", "Orders today: 1", "Orders today: 0"),
    ],
)
def test_no_mask_hides_an_order_a_word_or_a_count(values):
    assert what_varies(*(form({"x": value}) for value in values)) == ([], True)


@pytest.mark.parametrize(
    ("values", "template", "edited"),
    [
        (("2027-01-02", "2027-01-02", "2028-02-06"), "Book for {} 09:00", "Book for {} 17:30"),
        (("January", "January", "February"), "The top 5 {} films", "The top 20 {} films"),
        (("qwhzkeubalsm", "pcnvtyrdiogx", "mzlaqjwkeurb"), "Open {}/read_only", "Open {}/overwrite"),
    ],
)
def test_a_mask_leaves_the_steady_text_beside_its_value(values, template, edited):
    masks, is_unsteady = what_varies(*(form([template.format(value)]) for value in values))

    assert not is_unsteady
    assert masked(form([template.format(values[0])]), masks) != masked(
        form([edited.format(values[0])]), masks
    )


def test_requests_out_of_turn_are_paired_by_what_they_ask():
    def run(items):
        test = ObservedTest("test", None)
        for index, item in enumerate(items):
            sent = form([f"Request {uuid.uuid4()}: grade item {item}"])
            test.differences.append(
                Difference("a.yaml", "edited", index, sent, sent, sent, "", is_in_turn=False)
            )
        return test

    first, second = run(["2024-03-01", 10000002, 33]), run([33, "2024-03-01", 10000002])

    assert [twin.index for twin in twins_in({"test": second}, first)] == [1, 2, 0]


def test_an_accepted_request_is_read_as_it_was_written(tmp_path):
    sent, masks = form({"text": "id 1234"}), (Mask(("body", "text"), 3, r"\d+"),)
    request = AcceptedRequest(
        "test_a.py::test", "why", ("text 00",), "abc", digest_of(masked(sent, masks)), masks
    )
    path = Accepted(tmp_path).path_for("tests/con.yaml")
    path.parent.mkdir(parents=True)
    path.write_text(text_of("tests/con.yaml", [request]))

    assert Accepted(tmp_path).like("tests/con.yaml", "abc") == [request]
    assert Accepted(tmp_path).has("tests/con.yaml", form({"text": "id 99"}), "abc")
    assert not Accepted(tmp_path).has("tests/con.yaml", sent, "another recording")
    for damage in ("", "[]", path.read_text().replace("\\\\d+", "("), '{"harness_vcr": 2}'):
        path.write_text(damage)
        with pytest.raises(DamagedFile, match=path.name):
            Accepted(tmp_path).has("tests/con.yaml", sent, "abc")


def test_the_digest_of_a_form_never_changes():
    """Accepted requests are stored by it."""
    body = {"model": "m", "temperature": 1.0, "messages": [{"role": "user", "content": "H\u00e9"}]}
    assert digest_of(form(body, anthropic_version="2023-06-01")) == "0d1c6d6ec53f87f0"


def interaction(url=URL, headers=None, body="{}", reply=None, reply_headers=None):
    request = {"method": "POST", "uri": url, "headers": headers or {}, "body": body}
    content = json.dumps(reply or completion("Hi").body)
    return {
        "request": request,
        "response": {"status": {"code": 200}, "headers": reply_headers, "body": {"string": content}},
    }


@pytest.mark.parametrize(
    ("item", "place"),
    [
        (interaction(headers={"X-Api-Key": ["9f8e7d6c5b4a39281706"]}), "the request's header x-api-key"),
        (
            interaction(headers={"Authorization": ["Basic YW5uOmh1bnRlcjJodW50ZXIy"]}),
            "the request's header authorization",
        ),
        (interaction(url=URL + "?key=Zq81mX02kLp93nV74bC5"), "the URL"),
        (
            interaction(body=json.dumps({"messages": [{"role": "user", "content": SECRET}]})),
            "the request's body",
        ),
        (
            interaction("https://id.test/oauth/token", reply={"access_token": "Zq81mX02kLp93nV74bC5"}),
            "the reply's body",
        ),
        (
            interaction(reply_headers={"Set-Cookie": ["session=Zq81mX02kLp93nV74bC5; Path=/"]}),
            "the reply's header set-cookie",
        ),
        (
            interaction(
                headers={"Authorization": ["Bearer test_openai_api_key"], "X-Api-Key": ["XXXXXXXXXX"]}
            ),
            None,
        ),
        (interaction(reply_headers={"Set-Cookie": ["__cf_bm=Zq81mX02kLp93nV74bC5; Path=/"]}), None),
    ],
)
def test_a_credential_is_found_by_its_place(item, place):
    assert contents_of_items("a.yaml", [item]).credentials == ([place] if place else [])


def test_offline_refuses_other_machines_and_leaves_local_services():
    offline = Offline(None)
    with socket.socket() as sock:
        offline.check_event("socket.connect", (sock, ("127.0.0.1", 5432)))
        offline.check_event("socket.getaddrinfo", ("localhost", 5432))
        for event in [
            ("socket.connect", (sock, ("192.0.2.1", 443))),
            ("socket.getaddrinfo", (b"a.test", 443)),
        ]:
            with pytest.raises(ConnectionRefusedError):
                offline.check_event(*event)
    assert offline.blocked == ["192.0.2.1", "a.test"]


def test_offline_refuses_a_local_proxy_and_gives_a_child_one_that_is_closed(provider):
    offline = Offline(None)
    offline.is_in_test = True
    with offline.guarding():
        said = subprocess.check_output([sys.executable, "-c", "import os; print(os.environ['https_proxy'])"])
        with (
            socket.create_connection(("127.0.0.1", provider.port)) as sock,
            pytest.raises(ConnectionRefusedError),
        ):
            sock.sendall(b"CONNECT a.test:443 HTTP/1.1\r\n\r\n")
    assert said.strip() == b"http://127.0.0.1:0"
    assert not provider.heard


def test_a_credential_that_only_a_later_play_shows_is_hidden_in_the_recorded_requests_too(tmp_path):
    key, url = "opaque-0123456789abcdef", "https://api.example.com/search"
    cassette = Cassette("search.yaml")
    for body in ("first", f"on behalf of {key}"):
        cassette.append(Request("POST", url, body, {}), {"body": {"string": b""}})
    comparison = Comparison(cassette, tmp_path)

    def holder(body, headers):
        sent = Request("POST", url, body, headers)
        return comparison.first_to_hold(Play(cassette, sent, sent, None), [0, 1], {})

    assert holder("another", {}) is None
    assert holder(f"on behalf of {key}", {"authorization": f"Bearer {key}"}) == 1
