"""A file of any shape is read right, or refused by its line."""

import copy
import gzip
import json
import random
import tracemalloc

import pytest

from harness.errors import UsageError
from harness.traces.formats import documents
from harness.traces.formats.files import read_traces
from harness.traces.model import Trace
from tests.support.exports import EXPORTS, SAYS, USER, body, completion, console, genai, read, span, spans

LINE = json.dumps({"request": body([USER]), "response": completion(SAYS)}).encode() + b"\n"


def read_bytes(tmp_path, data):
    path = tmp_path / "export"
    path.write_bytes(data)
    return list(read_traces([path], lambda request: None))


def test_a_mark_of_byte_order_and_windows_lines(tmp_path):
    other = LINE.replace(b"Oslo", "Ås\u2028".encode())
    traces = read_bytes(tmp_path, b"\xef\xbb\xbf" + (LINE + b"\n \n" + other).replace(b"\n", b"\r\n"))
    assert [(trace.line, trace.input) for trace in traces] == [(1, "Oslo?"), (4, "Ås\u2028?")]


@pytest.mark.parametrize("step", [1, 100, 2**18])
@pytest.mark.parametrize("indent", [0, 4])
def test_indented_values_one_after_another(tmp_path, monkeypatch, step, indent):
    monkeypatch.setattr(documents, "_STEP", step)
    text = "".join(json.dumps(console(each), indent=indent) + "\n" for each in spans(genai))
    [trace] = read_bytes(tmp_path, text.encode())
    assert (trace.line, len(trace.calls)) == (None, 2)
    with pytest.raises(UsageError, match=f"line {len(text.splitlines()) + 1}: this is in no format"):
        read_bytes(tmp_path, text.encode() + b"{}")


def test_a_trace_may_be_scattered_over_files(tmp_path):
    paths = [tmp_path / f"{number}.json" for number in range(4)]
    for path, each in zip(paths, spans(genai), strict=True):
        path.write_text(json.dumps(each | {"trace_id": path.name}) + "\n" + json.dumps(each))
    traces = list(read_traces(paths, print))
    assert [trace.id for trace in traces] == ["0.json", "t1", "1.json", "2.json", "3.json"]
    assert (traces[1].file, traces[1].line, len(traces[1].calls)) == (str(paths[0]), 2, 2)


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (b"", "holds no traces"),
        (b"[]\n", "holds no traces"),
        (LINE + b'{"s3cret": \n' + LINE + LINE, "line 2: the JSON that begins here is not valid past line 3"),
        (LINE + b'{"request": "s3cret', "line 2: this is not valid JSON"),
        (LINE + b"s3cret\n", "line 2: this is not valid JSON"),
        (LINE + b'{"type": "s3cret"}\n' + LINE, "line 2: this is in no format"),
        (LINE + b'"s3cret"\n', "line 2: this is in no format"),
        (b"[" + LINE + b', {"s3cret": 1}]', "line 1: item 2: this is in no format"),
        (LINE + b'{"request": "s3cret", "response": 1}', "line 2: `request` is not a JSON object"),
        (LINE + b'{"span_id": "s3cret"}', "line 2: this span lacks"),
        (b'{"object": "trace.span", "id": "s3cret"}', "line 1: this is the OpenAI Agents SDK's own"),
        (b'{"resourceSpans": "s3cret"}', "line 1: `resourceSpans` is not a list"),
        (LINE + b'"s3cret\xff"\n', "line 2: this is not UTF-8"),
        (gzip.compress(LINE, mtime=0), "gunzip"),
        (LINE.decode().encode("utf-16"), "Save it as UTF-8"),
        (LINE + b"[" * 300 + b"]" * 300, "line 2: this value is nested more than 200 deep"),
        (b"[" * 100_000, "line 1: this value is nested"),
        (b"9" * 5000, "line 1: this is not valid JSON"),
    ],
    ids=lambda value: value if type(value) is str else "",
)
def test_a_bad_file_is_refused_by_its_line_before_any_trace(tmp_path, data, message):
    path = tmp_path / "export"
    path.write_bytes(data)
    with pytest.raises(UsageError, match=message) as refused:
        next(read_traces([path], print))
    assert str(refused.value).startswith(str(path))
    assert "s3cret" not in str(refused.value).removeprefix(str(path))


def test_a_folder_and_a_missing_file(tmp_path):
    with pytest.raises(UsageError, match="is a folder"):
        next(read_traces([tmp_path], print))
    with pytest.raises(UsageError, match="cannot be read: No such file"):
        next(read_traces([tmp_path / "none"], print))


def test_the_limits(tmp_path, monkeypatch):
    monkeypatch.setattr(documents, "MAX_VALUE_BYTES", 1000)
    assert read_bytes(tmp_path, LINE * 9)
    for data in (b'"' + b"a" * 1000 + b'"', b"[\n" + b"1,\n" * 1000 + b"1]"):
        with pytest.raises(UsageError, match="line 2: this value is over the limit"):
            read_bytes(tmp_path, LINE + data)
    monkeypatch.setattr(documents, "MAX_FILE_BYTES", 1000)
    with pytest.raises(UsageError, match="GiB for a file"):
        read_bytes(tmp_path, b"no JSON\n" + LINE * 9)


def test_values_that_json_cannot_hold_are_replaced(tmp_path):
    line = {"request": body([USER]), "response": completion(SAYS), "input": ["\ud83d", float("nan"), "😀"]}
    assert read(tmp_path, line)[0].input == ["\ufffd", None, "😀"]


def test_memory_does_not_grow_with_a_file_of_lines(tmp_path):
    def peak(count):
        path = tmp_path / "export"
        record = span("a", {"input.value": "a" * 5000})
        path.write_text("".join(json.dumps(record | {"trace_id": n + 1}) + "\n" for n in range(count)))
        tracemalloc.start()
        try:
            assert sum(1 for _ in read_traces([path], print)) == count
            return tracemalloc.get_traced_memory()[1]
        finally:
            tracemalloc.stop()

    assert peak(10) + 500_000 > peak(1000)


DEEP = "[" * 600 + "]" * 600
ODD = [
    None,
    True,
    0,
    -1,
    1.5,
    10**30,
    float("nan"),
    "",
    "x",
    "\ud800",
    "{",
    '{"a": "\\ud800"}',
    "[NaN]",
    DEEP,
]
ODD += [[], {}, [[]], [None], [{}], {"a": {}}, [1, "a"], {"type": []}, [{"type": {}}], [{"role": []}], USER]


def damaged(value, chance):
    """Return a value with one of its members replaced or gone, within JSON that is written as text too."""
    if type(value) is str and value.startswith(("{", "[{")) and len(value) > 20 and chance.random() < 0.9:
        return json.dumps(damaged(json.loads(value), chance))
    if type(value) not in (dict, list) or not value or chance.random() < 0.08:
        return chance.choice(ODD)
    value = copy.copy(value)
    key = chance.choice(list(value) if type(value) is dict else range(len(value)))
    if chance.random() < 0.05:
        del value[key]
    else:
        value[key] = damaged(value[key], chance)
    return value


@pytest.mark.parametrize("name", EXPORTS)
def test_a_damaged_export_is_read_or_refused(tmp_path, name):
    chance = random.Random(name)
    for _ in range(60):
        lines = damaged(damaged(EXPORTS[name], chance), chance)
        try:
            traces = read(tmp_path, *(lines if type(lines) is list else [lines]))
        except UsageError:
            continue
        for trace in traces:
            assert Trace.model_validate_json(trace.model_dump_json()) == trace
            for call in trace.calls:
                assert [bool(call.answer), bool(call.error), bool(call.gap)].count(True) == 1


def test_a_file_that_is_cut_anywhere_is_read_or_refused(tmp_path):
    data = (LINE.decode() + json.dumps(EXPORTS["otlp"][0], indent=1)).encode()
    for end in random.Random(1).sample(range(len(LINE) + 1, len(data)), 50):
        with pytest.raises(UsageError, match="line 2: "):
            read_bytes(tmp_path, data[:end])
