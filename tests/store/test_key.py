import json

import pytest
from hypothesis import given

from harness.models import Request
from harness.rewrite.secrets.scrub import Scrubber
from harness.settings import Settings
from harness.store.key import Keying
from tests.support.properties import json_values, quick

URL = "https://api.openai.com/v1/chat/completions"


def key(body=None, url=URL, method="POST", headers=None, **settings):
    content = body if isinstance(body, bytes) else json.dumps(body or {}).encode()
    return Keying(Settings(**settings)).key(Scrubber().request(Request(method, url, headers or {}, content)))


def reversed_keys(value):
    if isinstance(value, dict):
        return {name: reversed_keys(value[name]) for name in reversed(value)}
    return [reversed_keys(item) for item in value] if isinstance(value, list) else value


def test_the_key_never_changes():
    """Recordings are found by it, so a new key function would orphan every user's cassettes."""
    body = {"model": "m", "messages": [{"role": "user", "content": "é"}], "temperature": 0.5}
    assert key(body) == "9eb1165ea37790d6b7b69461c7024369d11eba9d"


@quick
@given(json_values)
def test_spelling_and_key_order_do_not_matter(value):
    other = json.dumps({"x": reversed_keys(value)}, indent=2, ensure_ascii=False).encode()
    assert key({"x": value}) == key(other)


@quick
@given(json_values, json_values)
def test_any_other_body_has_another_key(one, other):
    same = json.dumps(one, sort_keys=True) == json.dumps(other, sort_keys=True)
    assert (key({"x": one}) == key({"x": other})) == same


def test_all_that_changes_a_reply_is_in_the_key():
    keys = [
        key(),
        key(method="PUT"),
        key(url=URL.replace(".com", ".com:8443")),
        key(url=URL + "?api-version=2"),
        key(headers={"anthropic-beta": "x"}),
        key({"seed": 2**64 + 1}),
        key({"seed": 2**64 + 2}),
        key({"properties": {"a": 1, "b": 2}}),
        key({"properties": {"b": 2, "a": 1}}),
        key(b"\xff"),
        key(b"\xfe"),
        key(url="https://tool.example/get?key=customer-0001"),
        key(url="https://tool.example/get?key=customer-0002"),
    ]
    assert len(set(keys)) == len(keys)


def test_credentials_and_noise_are_not(monkeypatch):
    monkeypatch.setenv("TOOL_API_KEY", "abc")
    url = "https://me:secret-word@API.openai.com:443/v1/chat/completions?api_key=abc&key=AIza123456789"
    assert (
        key(url=url, headers={"authorization": "Bearer x", "user-agent": "y", "sentry-trace": "z"}) == key()
    )


@pytest.mark.parametrize(
    ("name", "one", "other"),
    [
        ("x-tenant", "north", "south"),
        ("x-partition-key", "customers-eu", "customers-us"),
        ("x-amz-target", "DynamoDB_20120810.GetItem", "DynamoDB_20120810.DeleteItem"),
        ("x-amzn-bedrock-guardrailidentifier", "strict", None),
        ("accept", "text/csv", "application/json"),
        ("cookie", "lang=en", "lang=de"),
        ("cookie", "tenant=acme-corporation", "tenant=globex-industries"),
        ("host", "one.example", "other.example"),
    ],
)
def test_any_other_header_is_in_the_key(name, one, other):
    def key_with(value):
        return key({"prompt": f"About {one} and {other}"}, headers={name: value} if value else {})

    assert key_with(one) != key_with(other)


def test_two_webhooks_are_two_destinations(monkeypatch):
    hooks = {
        f"{name}_WEBHOOK_URL": f"https://chat.example/hooks?code={name}-0123" for name in ("OPEN", "STAFF")
    }
    for name, url in hooks.items():
        monkeypatch.setenv(name, url)
    assert len({key(url=url) for url in hooks.values()}) == 2
    assert "0123" not in Scrubber().url(hooks["OPEN_WEBHOOK_URL"])


def test_an_ignored_header_is_not():
    keys = {key(headers={"x-run": run}, ignore_headers=["X-Run"]) for run in "12"}
    assert keys == {key()}


def test_another_sdk_version_or_system_gives_the_same_key():
    def sent_by(version, system):
        return {
            "user-agent": f"OpenAI/Python {version}",
            "x-stainless-package-version": version,
            "x-stainless-os": system,
            "x-goog-api-client": f"google-genai-sdk/{version}",
            "amz-sdk-invocation-id": system,
            "accept-encoding": "gzip, br" if system == "Linux" else "gzip",
        }

    assert key(headers=sent_by("1.12.0", "Linux")) == key(headers=sent_by("3.0.0", "Windows")) == key()


@pytest.mark.parametrize(
    ("one", "other"),
    [
        ({"authorization": "approved"}, {"authorization": "denied"}),
        ({"authorization": "approved"}, {"authorization": "declined"}),
        ({"token": "page-0002"}, {"token": "page-0003"}),
        ({"password": "right-one"}, {"password": "wrong-one"}),
    ],
)
def test_what_only_may_be_secret_still_tells_requests_apart(one, other):
    assert key(one) != key(other)


def test_the_order_of_a_query_counts_only_under_one_name():
    assert key(url=f"{URL}?q=tea&limit=2") == key(url=f"{URL}?limit=2&q=tea")
    assert key(url=f"{URL}?sort=name&sort=age") != key(url=f"{URL}?sort=age&sort=name")


def test_multipart_boundaries_are_ignored():
    def upload(boundary, content):
        return b"--%s\r\nContent-Disposition: form-data\r\n\r\n%s\r\n--%s--\r\n" % (
            boundary,
            content,
            boundary,
        )

    assert key(upload(b"one", b"\xff")) == key(upload(b"other", b"\xff")) != key(upload(b"one", b"\xfe"))


@pytest.mark.parametrize(
    ("call", "result"),
    [
        (lambda i: {"tool_calls": [{"id": i}]}, lambda i: {"tool_call_id": i}),
        (lambda i: {"type": "tool_use", "id": i}, lambda i: {"tool_use_id": i}),
        (lambda i: {"type": "function_call", "call_id": i}, lambda i: {"call_id": i}),
        (lambda i: {"toolUse": {"toolUseId": i}}, lambda i: {"toolResult": {"toolUseId": i}}),
        (lambda i: {"functionCall": {"id": i}}, lambda i: {"functionResponse": {"id": i}}),
    ],
)
def test_tool_call_ids_are_numbered_and_still_tell_which_result_is_whose(call, result):
    def history(first, second, answered):
        return key({"messages": [call(first), call(second), result(answered)]})

    assert history("a", "b", "a") == history("x", "y", "x") != history("x", "y", "y")
    assert key({"input": [result("on the server")]}) != key({"input": [result("another")]})


def test_rules_leave_out_only_what_they_name():
    rules = {"mask": [r"\d{10}"], "ignore_fields": ["n", "messages.name"]}
    one = {"n": 1, "at": 1700000000, "messages": [{"name": "a", "content": "at 1700000000", "n": 1}]}
    other = {"at": 1800000000, "messages": [{"content": "at 1800000000", "n": 1}]}
    assert key(one, **rules) == key(other, **rules)
    other["messages"][0]["n"] = 2
    assert key(one, **rules) != key(other, **rules)


def test_a_mask_sees_a_query_as_it_was_written():
    assert key(url=URL + "?t=10:00:01", mask=[r"\d\d:\d\d:\d\d"]) == key(
        url=URL + "?t=11%3A00%3A02", mask=[r"\d\d:\d\d:\d\d"]
    )


def test_a_doubtful_secret_still_tells_requests_apart_unless_it_signs_the_url():
    assert key({"password": "the right one"}) != key({"password": "a wrong one"})
    assert key(url=URL + "?signature=def-a") != key(url=URL + "?signature=def-b")
    assert key(url=URL + "?se=1&sig=one") == key(url=URL + "?se=1&sig=other")
