import gzip
import io
import json
import socket
import zlib

import httpx
import pytest
import yaml
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from harness.errors import CallRefused, DamagedFile, UsageError
from harness.imports import vcr_file
from harness.imports.vcr_import import Imported, import_cassettes
from harness.rewrite.secrets.credentials import PLACEHOLDER
from harness.settings import SHARED, Project
from harness.store.cassettes import Cassettes
from tests.support.corpus import exchanges
from tests.support.in_process import running
from tests.support.made_up import opaque
from tests.support.provider import completion

URL = "http://127.0.0.1:1/v1/chat/completions"
quick = settings(
    derandomize=True, database=None, deadline=None, max_examples=100, suppress_health_check=list(HealthCheck)
)


def question(text="hi"):
    return {"model": "gpt-4o-mini", "messages": [{"role": "user", "content": text}]}


def reply(text="HI"):
    return json.dumps(completion(text).body)


def interaction(text="hi", answer="HI", *, request=None, response=None):
    headers = {"Content-Type": ["application/json"]}
    asked = {"method": "POST", "uri": URL, "headers": headers, "body": json.dumps(question(text))}
    answered = {"status": {"code": 200}, "headers": headers, "body": {"string": reply(answer)}}
    return {"request": asked | (request or {}), "response": answered | (response or {})}


def cassette(*interactions):
    return {"interactions": list(interactions), "version": 1}


@pytest.fixture
def take_in(tmp_path):
    """Imports one file for each cassette, which is given as data or as the file's bytes."""

    def run(*cassettes, **options):
        paths = [tmp_path / f"old{n}.yaml" for n in range(len(cassettes))]
        for path, content in zip(paths, cassettes, strict=True):
            path.write_bytes(content if isinstance(content, bytes) else yaml.dump(content).encode())
        return import_cassettes(paths, Cassettes(Project.at(tmp_path)), "demo", **options)

    return run


@pytest.fixture
def client(monkeypatch):
    """One that cannot reach a server."""
    monkeypatch.setattr(socket.socket, "connect", lambda *_: pytest.fail("a socket was opened"))
    with httpx.Client(verify=False, trust_env=False) as client:
        yield client


def answers(root, client, *texts):
    with running(root):
        replies = [client.post(URL, json=question(text)).json() for text in texts]
    return [each["choices"][0]["message"]["content"] for each in replies]


def written(root):
    return {path: path.read_bytes() for path in (root / "cassettes").rglob("*") if path.is_file()}


def recordings(root, suite="demo"):
    return [found.recording for found in Cassettes(Project.at(root)).store(suite)]


def packed(encoding, body):
    return {"headers": {"content-encoding": [encoding]}, "body": {"string": body}}


BODY = json.dumps(question()).encode()
FORMS = {
    "yaml": cassette(interaction()),
    "gzipped yaml": gzip.compress(yaml.dump(cassette(interaction())).encode()),
    "json": json.dumps(cassette(interaction())).encode(),
    "parsed_body": cassette(
        interaction(request={"parsed_body": question()}, response={"parsed_body": json.loads(reply())})
    ),
    "gzip body": cassette(interaction(response=packed("gzip", gzip.compress(reply().encode())))),
    "deflate body": cassette(interaction(response=packed("deflate", zlib.compress(reply().encode())))),
    "bare deflate body": cassette(
        interaction(response=packed("deflate", zlib.compress(reply().encode(), wbits=-15)))
    ),
    "unpacked body with its header": cassette(interaction(response=packed("br", reply()))),
    "gzip request": cassette(
        interaction(request={"headers": {"Content-Encoding": "gzip"}, "body": gzip.compress(BODY)})
    ),
    "file as request": cassette(interaction(request={"body": io.BytesIO(BODY)})),
    "aiohttp json": cassette(interaction(request={"body": question()})),
    "old httpx": cassette(interaction() | {"response": {"status_code": 200, "content": reply()}}),
    "python 2": yaml.dump(cassette(interaction())).replace("POST", "!!python/unicode POST").encode(),
}


@pytest.mark.parametrize("form", FORMS)
def test_each_form_replays_and_is_stored_readable(form, take_in, tmp_path, client):
    assert take_in(FORMS[form]) == Imported(1, 0, 0)
    assert answers(tmp_path, client, "hi") == ["HI"]
    assert recordings(tmp_path)[0].takes[0].data == json.loads(reply())


def test_repeats_become_takes_and_a_second_import_changes_nothing(take_in, tmp_path, client):
    old = cassette(interaction("a", "1"), interaction("b", "B"), interaction("a", "2"), interaction("a", "3"))
    assert take_in(old) == Imported(4, 0, 0)
    before = written(tmp_path)
    assert take_in(old) == Imported(0, 4, 0)
    assert written(tmp_path) == before
    assert answers(tmp_path, client, "b", "a", "a", "a") == ["B", "1", "2", "3"]


def test_a_good_recording_stays_and_an_outage_gives_way(take_in, tmp_path, client):
    outage = {"status": {"code": 503}, "body": {"string": '{"error": {"message": "busy"}}'}}
    take_in(cassette(interaction("a", "first"), interaction("b", response=outage)))
    assert take_in(cassette(interaction("a", "second"), interaction("b", "B"))) == Imported(1, 0, 1)
    assert answers(tmp_path, client, "a", "b") == ["first", "B"]


def test_a_failure_that_a_retry_made_good_is_not_asked_again(take_in, tmp_path):
    take_in(cassette(interaction(response={"status": {"code": 429}}), interaction()))
    assert [take.ask_again for take in recordings(tmp_path)[0].takes] == [False, False]


def test_what_is_never_recorded_is_skipped(take_in, tmp_path):
    old = cassette(interaction(), interaction(request={"uri": "http://127.0.0.1:1/v1/traces"}))
    assert take_in(old, unrecorded=lambda request: "traces" in request.url) == Imported(1, 0, 1)
    assert len(recordings(tmp_path)) == 1


def test_no_credential_comes_in(take_in, tmp_path, monkeypatch):
    monkeypatch.setenv("THIS_MACHINES_TOKEN", "canary-of-this-machine")
    echo = "canary-in-header canary-in-url canary-issued-token canary-of-this-machine"
    headers = {"Set-Cookie": ["id=canary-in-cookie"], "OpenAI-Organization": ["canary-org"]}
    token = interaction(
        request={
            "uri": "http://127.0.0.1:1/oauth/token",
            "headers": {"content-type": ["application/x-www-form-urlencoded"]},
            "body": "grant_type=client_credentials&client_secret=canary-in-form",
        },
        response={"body": {"string": '{"access_token": "canary-issued-token"}'}},
    )
    late = {"uri": f"{URL}?api_key=canary-in-url", "headers": {"Authorization": ["Bearer canary-in-header"]}}
    early = cassette(token, token, interaction("a", echo, response={"headers": headers}))
    assert take_in(early, cassette(interaction("b", request=late))) == Imported(3, 1, 0)
    assert not [path for path, content in written(tmp_path).items() if b"canary" in content]
    assert [path.name for path in (tmp_path / "cassettes/_credentials").iterdir()] == ["OPENAI_API_KEY"]
    [shared] = recordings(tmp_path, SHARED)
    assert [(take.token, take.stand_ins[0].marker) for take in shared.takes] == [(True, PLACEHOLDER)]


def test_the_word_that_a_filter_left_in_a_header_is_no_secret(take_in, tmp_path, client):
    take_in(cassette(interaction("a", "redacted_thinking", request={"headers": {"x-api-key": ["redacted"]}})))
    assert answers(tmp_path, client, "a") == ["redacted_thinking"]


MESSAGE = {"model": "m", "max_tokens": 9, "messages": [{"role": "user", "content": "hi"}]}
TOOLS = [{"name": "t", "input_schema": {"type": "object", "properties": {"z": {}, "a": {}}}}]


def ask_anthropic(root, **options):
    import anthropic

    sdk = anthropic.Anthropic(api_key=PLACEHOLDER, base_url="http://127.0.0.1:1", max_retries=0)
    with running(root) as run:
        try:
            return sdk.messages.create(**MESSAGE, **options).content[0].text
        except (anthropic.APIConnectionError, CallRefused):
            return [problem.kind for problem in run.ledger.problems]


def anthropic_cassette(**request):
    answer = {"type": "message", "content": [{"type": "text", "text": "HI"}], "stop_reason": "end_turn"}
    request = {"uri": "http://127.0.0.1:1/v1/messages", "body": json.dumps(MESSAGE)} | request
    return cassette(interaction(request=request, response={"parsed_body": answer}))


@pytest.mark.parametrize("headers", [{}, {"anthropic-version": ["XXX"]}])
def test_the_sdk_finds_a_recording_whose_version_header_was_filtered(headers, take_in, tmp_path, client):
    take_in(anthropic_cassette(headers=headers))
    assert ask_anthropic(tmp_path) == "HI"
    assert ask_anthropic(tmp_path, extra_headers={"anthropic-beta": "new"}) == ["miss"]


def test_the_sdk_finds_a_parsed_body_whose_keys_were_sorted(take_in, tmp_path, client):
    take_in(anthropic_cassette(parsed_body=MESSAGE | {"tools": TOOLS}))
    assert ask_anthropic(tmp_path, tools=TOOLS, extra_headers={"anthropic-beta": "any"}) == "HI"


def test_what_a_cassette_did_keep_still_counts(take_in, tmp_path, client):
    in_other_order = json.dumps(MESSAGE | {"tools": TOOLS}, sort_keys=True)
    take_in(
        anthropic_cassette(body=in_other_order),
        anthropic_cassette(headers={"anthropic-version": ["2023-01-01"]}),
    )
    assert ask_anthropic(tmp_path, tools=TOOLS) == ["miss"]
    assert ask_anthropic(tmp_path) == ["miss"]


def second(**changes):
    return cassette(interaction(), interaction(**changes))


ALIAS_BOMB = "a0: &a0 [x]\n" + "".join(f"a{n + 1}: &a{n + 1} [{f'*a{n}, ' * 9}]\n" for n in range(30))


@pytest.mark.parametrize(
    ("content", "words"),
    [
        (b"", "no list of `interactions`"),
        (b"- request: {}", "vcrpy 1.0 or later"),
        (b"interactions: []\nversion: 2", "version 1"),
        (b"a: b\n c: [", "line 2 is not valid YAML"),
        (b'{"interactions":\n[', "line 2 is not valid JSON"),
        (b"\xff\xfe", "not UTF-8"),
        (b"\x1f\x8b\x08", "gzip data is damaged"),
        (b"version https://git-lfs.github.com/spec/v1", "git lfs pull"),
        (b"interactions: !!python/object/apply:builtins.list []", "line 1 holds an object"),
        (b"interactions: &a [*a]", "alias"),
        (ALIAS_BOMB.encode(), "aliases expand"),
        (b"- " * 100_000, "nested"),
        (b'{"a":' * 100_000, "nested"),
        (b"a: 1" + b":1" * 100_000, "cannot be read"),
        (b"a: 2024-13-45", "cannot be read"),
        (cassette(interaction(), "text"), "interaction 2: it needs a `request`"),
        (second(request={"uri": "/v1"}), "interaction 2: request.uri"),
        (second(request={"method": None}), "interaction 2: request.method"),
        (second(response={"status": "OK"}), "interaction 2: response.status"),
        (second(response={"headers": ["a"]}), "interaction 2: response.headers"),
        (second(response={"body": {"base64": "AA=="}}), "interaction 2: response.body"),
        (second(response=packed("gzip", gzip.compress(b"cut short")[:-9])), "damaged gzip"),
        (second(response=packed("deflate", zlib.compress(b"cut short")[:-5])), "damaged deflate"),
        (json.dumps(second(response={"headers": {"a": "\ud800"}})).encode(), "not valid Unicode"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_bad_input_is_named_and_nothing_is_written(content, words, take_in, tmp_path):
    with pytest.raises(UsageError, match=r"^old1\.yaml") as raised:
        take_in(cassette(interaction()), content)
    assert words in str(raised.value)
    assert not written(tmp_path)


@pytest.mark.parametrize(
    "content",
    [
        b" " * 20_000,
        gzip.compress(b" " * 20_000),
        cassette(interaction(response=packed("gzip", gzip.compress(b" " * 20_000)))),
        cassette(*[interaction(response=packed("gzip", gzip.compress(b" " * 6_000))) for _ in "ab"]),
    ],
    ids=["file", "gzipped file", "body", "bodies"],
)
def test_size_is_limited(content, take_in, monkeypatch):
    monkeypatch.setattr(vcr_file, "MOST_BYTES", 10_000)
    with pytest.raises(UsageError, match="Split the cassette"):
        take_in(content)


@pytest.mark.parametrize(
    "text",
    [
        "interactions: !!python/object/apply:os.mkdir [FOLDER]",
        "%TAG !e! tag:yaml.org,2002:python/object/\n---\ninteractions: !e!apply:os.mkdir [FOLDER]",
        "interactions: !!python/object/apply:builtins.iter [!!python/object/apply:os.mkdir [FOLDER]]",
    ],
    ids=["plain", "behind a handle", "inside a known tag"],
)
def test_a_cassette_runs_no_code_even_where_vcrpy_would(text, take_in, tmp_path, monkeypatch):
    monkeypatch.setattr("vcr.serializers.yamlserializer.deserialize", yaml.unsafe_load)  # as in vcrpy 7
    with pytest.raises(UsageError, match="holds an object"):
        take_in(text.replace("FOLDER", str(tmp_path / "made")).encode())
    assert not (tmp_path / "made").exists()


def test_a_missing_file_and_a_reserved_name_are_usage_errors(tmp_path):
    cassettes = Cassettes(Project.at(tmp_path))
    with pytest.raises(UsageError, match=r"gone\.yaml: it cannot be read"):
        import_cassettes([tmp_path / "gone.yaml"], cassettes, "demo")
    with pytest.raises(UsageError, match="cannot name a suite"):
        import_cassettes([], cassettes, "_staged")


def test_a_damaged_recording_stops_the_import_before_any_write(take_in, tmp_path):
    take_in(cassette(interaction("b")))
    next((tmp_path / "cassettes/demo").iterdir()).write_text("{")
    before = written(tmp_path)
    with pytest.raises(DamagedFile):
        take_in(cassette(interaction("a"), interaction("b")))
    assert written(tmp_path) == before


def test_a_recording_is_as_old_as_its_reply(take_in, tmp_path):
    take_in(cassette(interaction(response={"headers": {"Date": ["Tue, 02 Jan 2024 03:04:05 GMT"]}})))
    assert recordings(tmp_path)[0].takes[0].recorded_at == "2024-01-02T03:04:05.000Z"


def imports_or_refuses(take_in, root, content):
    try:
        counts = take_in(content)
    except UsageError as error:
        return str(error).startswith("old0.yaml")
    return take_in(content).added == 0 and len(recordings(root)) >= bool(counts.added)


values = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | st.text() | st.binary() | st.dates(),
    lambda inner: (
        st.lists(inner, max_size=3)
        | st.dictionaries(
            st.sampled_from(["string", "code", "content-encoding", "location", "date", "cookie", 1]),
            inner,
            max_size=3,
        )
    ),
    max_leaves=5,
)


@quick
@given(
    st.sampled_from(["request", "response"]),
    st.sampled_from(["method", "uri", "headers", "body", "parsed_body", "status"]),
    values | st.text().map("http://".__add__),
)
def test_any_value_in_any_field_imports_or_is_refused(take_in, tmp_path, side, field, value):
    assert imports_or_refuses(take_in, tmp_path, cassette(interaction(**{side: {field: value}})))


@quick
@given(
    st.sampled_from(["yaml", "json", "gzipped yaml", "gzip body", "parsed_body", "file as request"]),
    st.integers(0, 2000),
    st.integers(0, 9),
    st.binary(max_size=3) | st.sampled_from([b"!!int ", b"!!binary ", b"!!timestamp ", b"&a ", b"*a", b"\n"]),
)
def test_any_damage_to_a_file_imports_or_is_refused(take_in, tmp_path, form, at, cut, inserted):
    content = FORMS[form] if isinstance(FORMS[form], bytes) else yaml.dump(FORMS[form]).encode()
    at %= len(content)
    assert imports_or_refuses(take_in, tmp_path, content[:at] + inserted + content[at + cut :])


def test_each_request_of_the_corpus_replays_its_reply(corpus, tmp_path, client):
    paths, replayed = sorted((corpus / "wire").glob("*.yaml")), 0
    for path in paths:
        root = tmp_path / path.stem
        import_cassettes([path], Cassettes(Project.at(root)), "demo")
        requests = [
            each["request"] for each in yaml.load(path.read_bytes(), yaml.CSafeLoader)["interactions"]
        ]
        client.cookies.clear()  # those of the last cassette
        with running(root) as run:
            for request, old in zip(requests, exchanges(path), strict=True):
                headers = {
                    k: v[0] for k, v in request["headers"].items() if k.startswith(("anthropic", "openai"))
                }
                got = client.request(old.method, old.url, content=old.request_body, headers=headers)
                assert got.status_code == old.status
                assert got.content == old.body or got.json() == json.loads(old.body)
                replayed += 1
        assert (run.ledger.problems, run.ledger.repeats) == ([], 0)
    assert (len(paths), replayed) == (32, 52)


def test_the_command_imports_what_a_suite_then_replays_with_no_key(project, provider):
    def asked(text):
        body = question(text)
        body["messages"].insert(0, {"role": "system", "content": "Answer in one word."})
        request = {"uri": f"{provider.url}/v1/chat/completions", "body": json.dumps(body)}
        return interaction(answer=text.upper(), request=request)

    telemetry = interaction(request={"uri": "https://api.smith.langchain.com/runs/batch"})
    project.write("old.yaml", yaml.dump(cassette(asked("a"), telemetry, asked("b"))))
    project.suite()
    project.harness("import", "old.yaml", "--suite", "demo")
    assert len(project.recordings()) == 2
    assert project.check(code=1).suite["metrics"]["correct"]["value"] == 1
    assert "gone.yaml" in project.harness("import", "gone.yaml", "--suite", "demo", code=2).text


@pytest.mark.parametrize("name", ["next_token", "cursor"])
@pytest.mark.parametrize("parameter", ["token", "page"])
def test_a_token_from_one_reply_finds_the_next(take_in, tmp_path, client, name, parameter):
    token, url = opaque("page"), "http://127.0.0.1:1/items"

    def page(query, data):
        request = {"method": "GET", "uri": url + query, "body": None}
        return interaction(request=request, response={"body": {"string": json.dumps(data)}})

    take_in(cassette(page("", {name: token}), page(f"?{parameter}={token}", {"page": 2})))
    with running(tmp_path):
        given = client.get(url).json()[name]
        assert client.get(url, params={parameter: given}).json() == {"page": 2}
    assert (given == token) == ((name, parameter) == ("cursor", "page"))
