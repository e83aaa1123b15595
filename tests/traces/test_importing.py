"""`harness import TRACES`: what it chooses, hides, writes and says."""

import json
from pathlib import Path

import pytest

from harness.cli.upkeep.importing import import_
from harness.errors import HarnessError, UsageError
from harness.imports.vcr_file import is_cassette
from harness.suites.casefile import read_cases
from harness.traces.importing import case_file
from tests.support.traces import as_lines, chat_span, logged, said, span

KEY = "sk-proj-" + "a1B2c3D4" * 6


@pytest.fixture
def take(tmp_path, capsys, monkeypatch):
    """Import values as a file's lines, and give what is printed."""
    root = tmp_path / "project"
    root.mkdir()
    monkeypatch.chdir(root)

    def take(values, **options):
        export = tmp_path / "export.jsonl"
        export.write_text(values if isinstance(values, str) else as_lines(values))
        import_(root, [str(export)], "demo", **options)
        return capsys.readouterr().out

    return take


def files():
    paths = (path for path in Path().rglob("*") if path.is_file() and ".harness" not in path.parts)
    return {path.as_posix(): path.read_text() for path in paths}


def cases(name="fixtures/demo.jsonl", **options):
    return read_cases(Path(name), shown=name, **options)


def write(name, text):
    Path(name).parent.mkdir(exist_ok=True)
    Path(name).write_text(text)


def test_a_trace_becomes_a_case_with_no_label_and_only_once(take):
    lines = [logged("Hi", "hello", trace_id="t1"), logged("Long", "It is", finish="length", trace_id="t2")]
    printed = take(lines)
    assert "2 traces: 1 cut reply." in printed
    assert '@harness.suite(cases="fixtures/demo.jsonl"' in printed
    assert "harness record demo --offline" in printed
    assert [(case.input, case.expected, case.tags) for case in cases()] == [
        ("Hi", None, ()),
        ("Long", None, ("truncated",)),
    ]
    assert cases()[1].extra == {"trace": {"id": "t2", "file": "export.jsonl", "line": 2, "output": "It is"}}
    before = files()
    assert "2 were there already" in take(lines[::-1])
    assert files() == before


def test_a_loop_is_seen_with_no_app(take):
    asked = [{"type": "tool_call", "id": "x", "name": "search", "arguments": {"q": "a"}}]
    turn = [
        {"role": "assistant", "parts": asked},
        {"role": "tool", "parts": [{"type": "tool_call_response", "id": "x", "response": "[]"}]},
    ]
    spans = [chat_span("t", f"s{n}", [said("user", "Find a"), *turn * n], asked, at=n) for n in range(5)]
    printed = take([span("t", "root", {"input.value": "Find a"}), *spans])
    assert "1 trace: 1 tool loop." in printed
    assert 'tools=["app:search"]' in printed


def test_a_tool_loop_with_no_span_round_it_is_one_case(take):
    asked = [{"type": "tool_call", "id": "x", "name": "search", "arguments": {"q": "a"}}]
    result = {"role": "tool", "parts": [{"type": "tool_call_response", "id": "x", "response": "b"}]}
    history = [said("user", "Find a"), {"role": "assistant", "parts": asked}, result]
    calls = [
        chat_span("t1", "one", history[:1], asked),
        chat_span("t2", "two", history, [{"type": "text", "content": "It is b."}], at=1),
    ]
    calls.insert(1, calls[1] | {"trace_id": "t3", "span_id": "failed", "status": {"code": "ERROR"}})
    assert "3 model calls, and 1 tool result" in take([call | {"parent_span_id": None} for call in calls])
    assert [(case.input, case.extra["trace"]["output"]) for case in cases()] == [("Find a", "It is b.")]


def test_a_result_that_two_runs_wait_for_is_given_to_neither(take):
    asked = [{"type": "tool_call", "id": "x", "name": "address", "arguments": {}}]
    result = {"role": "tool", "parts": [{"type": "tool_call_response", "id": "x", "response": "Ann's"}]}
    history = [said("user", "Mine?"), {"role": "assistant", "parts": asked}, result]
    calls = [chat_span(user, "one", history[:1], asked) for user in ("ann", "bob")]
    calls.append(chat_span("ann-2", "two", history, [{"type": "text", "content": "Ann's"}]))
    take([call | {"parent_span_id": None} for call in calls], ids=["bob"])
    assert "Ann's" not in "".join(files().values())


MANY = [logged(f"q{n}", "a", finish="length" if n == 3 else "stop", trace_id=f"t{n}") for n in range(20)]


@pytest.mark.parametrize(
    ("options", "inputs"), [({"problems": True}, ["q3"]), ({"ids": ["t9", "t1"]}, ["q1", "q9"])]
)
def test_choosing(take, options, inputs):
    take(MANY, **options)
    assert [case.input for case in cases()] == inputs


def test_a_sample_is_the_same_each_time_and_in_any_order(take):
    take(MANY, sample=5)
    take(MANY[::-1], sample=5)
    assert len(cases()) == 5
    take(MANY, sample=5, seed=1)
    assert len(cases()) > 5


def test_of_a_repeated_input_the_bad_trace_is_kept_and_an_id_takes_any(take):
    lines = [logged("Hi", "fine", trace_id="t1"), logged("Hi", "cu", finish="length", trace_id="t2")]
    assert "Left out 1 trace with a repeated input" in take(lines)
    assert "Added 0 cases" in take([logged("Hi", "again", trace_id="t3")])
    take(lines, ids=["t1"])
    assert [case.extra["trace"]["id"] for case in cases()] == ["t2", "t1"]


def test_cases_go_to_the_suite_s_own_file_and_column(take):
    write("tests/test_x.py", '@harness.suite(cases="data/x.jsonl", input="Question")\ndef demo(case): ...')
    write("data/x.jsonl", '{"Question": "Hi",   "expected": "a"}')
    assert "There is no suite" not in take([logged("Hi", "a"), logged("New", "b")])
    assert [case.input for case in cases("data/x.jsonl", input="Question")] == ["Hi", "New"]
    assert files()["data/x.jsonl"].startswith('{"Question": "Hi",   "expected": "a"}\n')


def test_secrets_and_private_text_reach_no_file(take, monkeypatch):
    monkeypatch.setenv("SHOP_API_KEY", in_variable := "zq81hs7Kd0pw3Lx9Tt")
    write(".env", "DB_PASSWORD=" + (in_file := "pw9Qm2Zr7Xc4Vb8Nn"))
    write("pyproject.toml", "[tool.harness]\nredact = ['José \\w+', '555\\d{7}']")
    sent, handed = "hd7Gq2Lp9Wm4Xs6Kv1", "tk4Rn8Jc3Yb7Fd2Hs5"
    result = json.dumps({"name": "José Luz", "phone": 5550001111, "access_token": handed})
    line = logged(f"{KEY} {in_variable} {in_file} {sent}", f"José Luz, {handed}", system=result)
    line["request"] = {"headers": {"Authorization": f"Bearer {sent}"}, "body": line["request"]}
    printed = take([line])
    assert "Secrets are hidden in 1 trace.\nWhat `redact` matches is hidden in 1 trace." in printed
    written = printed + "".join(text for name, text in files().items() if name != ".env")
    hidden = [KEY, in_variable, in_file, sent, handed, "Luz", "5550001111"]
    assert [each for each in hidden if each in written] == []


def test_a_secret_that_one_trace_names_is_hidden_in_all(take):
    token = "tk4Rn8Jc3Yb7Fd2Hs5"
    take([logged(f"Why does {token} fail?", "a"), logged(json.dumps({"access_token": token}), "b")])
    assert token not in "".join(files().values())


def test_a_rule_for_numbers_leaves_a_second_import_alone(take):
    write("pyproject.toml", "[tool.harness]\nredact = ['\\b1\\d\\b']")
    take(MANY)
    before = files()
    take(MANY)
    assert files() == before


def test_a_fuller_export_of_a_trace_takes_its_place(take):
    root = span("t", "root", {"input.value": "Hi"})
    take([root, span("t", "one", {"gen_ai.operation.name": "chat"})])
    take([root, chat_span("t", "one", [said("user", "Hi")], [{"type": "text", "content": "Hello"}])])
    assert len(cases()) == 1
    assert "Hello" in files()[f"cassettes/demo/traces/{cases()[0].id}.json"]


def test_its_advice_on_addresses_mends_what_it_has_written(take):
    lines = [logged("I am ann@example.com", "Hello ann@example.com")]
    [advice] = [line for line in take(lines).splitlines() if line.strip().startswith("redact =")]
    write("pyproject.toml", f"[tool.harness]\n{advice}")
    assert "Hid more in 2 files" in take(lines)
    assert "ann@" not in "".join(files().values())


@pytest.mark.parametrize(
    ("values", "options", "words"),
    [
        (as_lines(MANY[:2]) + '{"request": \n' + as_lines(MANY[2:]), {}, "line 3"),
        (MANY, {"ids": ["t1", "nope"]}, "has the id nope"),
        (MANY, {"cases": Path("cases.csv")}, "only to JSON Lines"),
        ([span("t", "root", {"gen_ai.operation.name": "chat"})], {}, "CAPTURE_MESSAGE_CONTENT"),
    ],
    ids=["a bad line", "an unknown id", "a table", "no content"],
)
def test_a_refusal_writes_nothing(take, values, options, words):
    with pytest.raises(UsageError, match=words):
        take(values, **options)
    assert files() == {}


def test_a_dry_run_writes_nothing(take):
    assert "Would add 20 cases" in take(MANY, dry_run=True)
    assert files() == {}


def test_a_case_file_that_cannot_be_written_leaves_no_traces(take):
    write("fixtures", "a file")
    with pytest.raises(HarnessError, match="Cannot write"):
        take(MANY)
    assert list(files()) == ["fixtures"]


@pytest.mark.parametrize(("text", "words"), [('{"question": "a"}', "has no 'input'"), ("\n{oops", "line 2")])
def test_a_case_file_that_cannot_take_more_is_left_alone(take, text, words):
    write("fixtures/demo.jsonl", text)
    with pytest.raises(UsageError, match=words):
        take(MANY)
    assert files() == {"fixtures/demo.jsonl": text}


def test_a_case_file_is_not_grown_past_its_limit(take, monkeypatch):
    monkeypatch.setattr(case_file, "MAX_CASES", 10)
    with pytest.raises(UsageError, match="--sample"):
        take(MANY)


@pytest.mark.parametrize(
    ("name", "text", "expected"),
    [
        ("a.json", '{\n  "version": 1,\n  "interactions": []}', True),
        ("a.json", '{"recorded_with": "vcrpy", "interactions": []}', True),
        ("a.txt", "interactions:\n- request:", True),
        ("a.yaml", "broken", True),
        ("a.yaml", '{"resourceSpans": []}', False),
        ("a.json", '{"request": {"interactions": []}}', False),
        ("a.jsonl", "broken", False),
    ],
)
def test_a_cassette_is_told_from_traces_by_its_content(tmp_path, name, text, expected):
    (tmp_path / name).write_text(text)
    assert is_cassette(tmp_path / name) is expected
