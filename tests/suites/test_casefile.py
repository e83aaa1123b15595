import csv
import io
import json
from contextlib import suppress

import pytest
import yaml
from hypothesis import given, settings
from hypothesis import strategies as st

from harness.errors import UsageError
from harness.suites import casefile
from harness.suites.case import Case
from harness.suites.casefile import read_cases
from harness.suites.casefile.raw import MAX_DEPTH

CASES = [
    Case("007", 'Charged twice, "again"\n  please help', "no", ("easy", "money"), {"note": "2026-09-02"}),
    Case("1.10", "Café; closed?", "12:30", (), {"note": "x"}),
]
CSV = """\
id,input,expected,tags,note
007,"Charged twice, ""again""
  please help",no,easy|money,2026-09-02
1.10,"Café; closed?",12:30,,x
"""
FIRST = (
    r'{"id": "007", "input": "Charged twice, \"again\"\n  please help", "expected": "no", '
    '"tags": ["easy", "money"], "note": "2026-09-02"}'
)
SECOND = '{"ID": 1.10, " Input": "Café; closed?", "expected": "12:30", "note": "x"}'
YAML = """\
- id: 007
  input: |-
    Charged twice, "again"
      please help
  expected: no
  tags: easy, money
  note: 2026-09-02
- {id: 1.10, input: "Café; closed?", expected: 12:30, tags: ~, note: x}
"""


def separated(mark):
    return CSV.replace(",", mark).replace(f"twice{mark}", "twice,")


SAME = {
    "a.jsonl": f"{FIRST}\n \n{SECOND}",
    "a.json": f"[\n{FIRST},\n{SECOND}\n]\n",
    "wrapped.json": f'{{"name": [1], "cases": [{FIRST}, {SECOND}]}}',
    "a.yaml": YAML,
    "wrapped.yml": f"name: tickets\ncases:\n{YAML}",
    "documents.yaml": "---\n" + YAML.replace("- {", "---\n- {") + "---\n",
    "a.CSV": CSV,
    "a.tsv": separated("\t"),
    "semicolons.csv": separated(";"),
    "tabs.csv": separated("\t"),
    "spaced.csv": separated(", "),
    "declared.csv": "sep=^\n" + separated("^"),
    "title.csv": "Tickets, September\n\n" + separated(";"),
    "padded-title.csv": "Tickets,,,,\n,,,,\n" + CSV,
    "empty-rows.csv": CSV.replace("\n1.10", "\n\n,,,,\n  \n1.10") + ",,,,\n",
    "empty-columns.csv": CSV.replace("note", ",note,")
    .replace("2026-09-02", ",2026-09-02,")
    .replace("x\n", ",x,\n"),
    "header.csv": CSV.replace("id,input,expected,tags,note", "ID ,Input,EXPECTED, Tags ,note "),
    "label-spaces.csv": CSV.replace(",no,", ",no ,"),
    "trailing-spaces.csv": CSV.replace("02\n", "02 \n").replace("x\n", '"x"  \n'),
}


@pytest.fixture(scope="module")
def read(tmp_path_factory):
    folder = tmp_path_factory.mktemp("cases")

    def read(name, content, **columns):
        (folder / name).write_bytes(content.encode() if isinstance(content, str) else content)
        return read_cases(folder / name, shown=f"fixtures/{name}", **columns)

    return read


@pytest.mark.parametrize("name", SAME)
def test_every_way_of_saving_gives_the_same_cases(read, name):
    assert read(name, SAME[name]) == CASES
    assert read(name, "\ufeff" + SAME[name].replace("\n", "\r\n")) == CASES


def test_with_no_input_column_the_rest_is_the_input(read):
    assert read("a.csv", "city;unit;expected\nOslo, Norway;C;\n") == [
        Case(input={"city": "Oslo, Norway", "unit": "C"})
    ]


def test_other_columns_can_be_named(read):
    cases = read("a.csv", "Question,Answer,input\nWhy?,So,x\n", input="question", expected="Answer")
    assert cases == [Case(input="Why?", expected="So", extra={"input": "x"})]


def test_cases_without_ids_may_repeat(read):
    assert read("a.csv", "input\na; b\na; b\nid\n") == [
        Case(input="a; b"),
        Case(input="a; b"),
        Case(input="id"),
    ]


def test_a_long_cell_is_read_and_the_csv_module_is_left_as_it_was(read):
    limit = csv.field_size_limit()
    assert len(read("a.csv", "input\n" + "x" * 500_000)[0].input) == 500_000
    assert csv.field_size_limit() == limit


def test_yaml_values_are_json_data(read):
    [case] = read(
        "a.yaml", "- input: [1, -2.5, 1e3, true, ~, '1', !!str 2, on, 007, 1_0, .nan, 1e999, {3: a}]"
    )
    assert json.dumps(case.input) == json.dumps(
        [1, -2.5, 1000.0, True, None, "1", "2", "on", "007", "1_0", ".nan", "1e999", {"3": "a"}]
    )


def test_numbers_as_tags_stay_as_written(read):
    for name in ("a.yaml", "a.json"):
        assert read(name, '[{"input": 1.10, "tags": [1.10, 7, 7]}]') == [Case(input=1.1, tags=("1.10", "7"))]


def test_yaml_aliases_are_copies_and_merges_give_way(read):
    first, second = read(
        "a.yaml",
        "base: &base {input: [a], expected: x, tags: [1.10]}\ncases:\n- *base\n- {expected: y, <<: *base}",
    )
    assert (first, second) == (Case("", ["a"], "x", ("1.10",)), Case("", ["a"], "y", ("1.10",)))
    assert first.input is not second.input


def test_a_yaml_anchor_can_be_defined_again(read):
    cases = read("a.yaml", "- input: &a x\n- input: &a y\n---\n- input: *a")
    assert [case.input for case in cases] == ["x", "y", "y"]


DEEP = "[" * 200_000
BOMB = "- input:\n  - &a0 [x, x]\n" + "".join(f"  - &a{n + 1} [*a{n}, *a{n}]\n" for n in range(60))
MISTAKES = [
    ("a.txt", "x", ": the name does not give a known format"),
    *[(f"a.{kind}", "\n", ": there are no cases") for kind in ("jsonl", "json", "yaml", "csv")],
    ("a.csv", "id,input\n", ": there are no cases"),
    ("a.csv", "input\ncafé".encode("cp1252"), ", line 2: this is not UTF-8"),
    ("a.csv", "input\nx".encode("utf-16-le"), ", line 1: there is a NUL"),
    ("a.csv", 'id,input\n7,"a\nb"\n\n7 ,c', ", line 5: the id '7' is also on line 2"),
    ("a.csv", "sep=;\nid;input;ID\n1;2;3", ", line 2: the column 'id' is given twice"),
    ("a.csv", "id,input\n1,a,b", ", line 2: this row has 3 cell(s), but line 1 names 2"),
    ("a.csv", "id,input\n1,a\n2", ", line 3: this row has 1 cell(s)"),
    ("a.csv", "Tickets,\nq,a\n1,2", ", line 2: 'a' is in column 2, which has no name"),
    ("a.csv", "Tickets\nq;a\n1;2", ", line 1: this is one column name, but the rows below are split by ';'"),
    ("a.csv", "Exported,today\nid,input\n1,a", ", line 2: this looks like the column names"),
    ("a.csv", "a,b;c\n1,2;3", ", line 1: the columns could be separated by ',' or by ';'"),
    ("a.csv", 'id,input\n1,"a\n2,b', ", line 2: a quote is not closed"),
    ("a.csv", "id,input,expected\n1,,a\nTotal,,", ", line 3: this row has no input and no expected value"),
    ("a.csv", "```csv\nid,input\n1,a\n```", ", line 1: this is a Markdown code fence"),
    ("a.csv", "id,expected\n1,a", ", line 2: this case has no input"),
    ("a.jsonl", '{"input": 1}\n\n{"imput": 2}', ", line 3: this case has no 'input', though others do"),
    ("a.jsonl", '{"input": 1}\n{"input": {"a": 1, "a": 2}}', ", line 2: the key 'a' is given twice"),
    ("a.jsonl", '{"input": 1, "Input": 2}', ", line 1: 'input' is given twice"),
    ("a.jsonl", '{"input": 1}\n{"input": ', ", line 2: this is not valid JSON"),
    ("a.jsonl", '{"input": 1} {"input": 2}', ", line 1: this is not valid JSON (Extra data at column 14)"),
    ("a.jsonl", '[{"input": 1}]', ", line 1: this is a list"),
    ("a.jsonl", '{"input": NaN}', ", line 1: 'NaN' is not a finite number"),
    ("a.jsonl", '{"input": ' + "1" * 5000 + "}", ", line 1: a number has too many digits"),
    ("a.jsonl", r'{"input": "\ud83d"}', ", line 1: a \\u escape is half"),
    ("a.jsonl", '{"id": true, "input": 1}', ", line 1: the id True is not text"),
    ("a.jsonl", r'{"id": "a\u001bb", "input": 1}', r", line 1: the id 'a\x1bb' holds"),
    ("a.jsonl", '{"tags": {"a": 1}, "input": 1}', ", line 1: the tag {'a': 1} is not text"),
    ("a.json", '[\n{"id": 1, "a": 1},\n{"id": "1",\n"a": 2}]', ", line 3: the id '1' is also on line 2"),
    ("a.json", '[{"input": 1},\n{input: 2}]', ", line 2: this is not valid JSON"),
    ("a.json", '[{"input": 1}', ", line 1: this is not valid JSON"),
    ("a.json", '["hello"]', ", line 1: 'hello' is not a case"),
    (
        "a.json",
        '{"input": 1}\n{"input": 2}',
        ", line 2: this is not valid JSON (Extra data at column 1). Put all",
    ),
    ("a.json", '{"input": 1}', ": there is no list of cases"),
    ("a.json", '{"cases": [\n{"input": "]"},\n{"input": NaN}]}', ", line 3: 'NaN' is not a finite number"),
    ("a.json", '{"cases": [],\n"cases": []}', ", line 2: the key 'cases' is given twice"),
    ("a.jsonl", '{"input": ' + DEEP, ", line 1: values are nested"),
    ("a.json", DEEP, ": values are nested"),
    ("a.yaml", DEEP, ", line 1: values are nested"),
    ("a.yaml", "- " * 900, ", line 1: values are nested"),
    ("a.yaml", BOMB, ", line 22: aliases expand"),
    ("a.yaml", "- input: &a [*a]", ", line 1: the alias 'a' has no finished anchor"),
    ("a.yaml", "- input: a\n  input: b", ", line 2: the key 'input' is given twice"),
    ("a.yaml", "- input: a\n- input: b: c", ", line 2: this is not valid YAML"),
    ("a.yaml", "- input: é\n- input: \x1b", ", line 2: YAML does not allow the character U+001B"),
    ("a.yaml", "- input: !!python/name:os.getcwd", ", line 1: the tag"),
    ("a.yaml", "- input: {{name}}", ", line 1: a key is not text"),
    ("a.yaml", "- input: !<%C0%80> a", ": a tag holds a bad % escape"),
    ("a.yaml", "- <<: a", ", line 1: << merges mappings only"),
    ("a.yaml", "input: a", ", line 1: there is no list of cases"),
]


@pytest.mark.parametrize(("name", "content", "message"), MISTAKES, ids=range(len(MISTAKES)))
def test_a_mistake_names_the_file_and_the_line(read, name, content, message):
    with pytest.raises(UsageError) as raised:
        read(name, content)
    assert str(raised.value).startswith(f"fixtures/{name}{message}")


@pytest.mark.parametrize("role", ["input", "expected"])
def test_a_named_column_must_exist(read, role):
    with pytest.raises(
        UsageError, match=f"{role}='text', but there is no such column. The columns are: 'q', 'a'"
    ):
        read("a.csv", "q,a\n1,2", **{role: "text"})


def test_a_no_break_space_in_yaml_is_named(read):
    with pytest.raises(UsageError, match=r"line 2: .*no-break space"):
        read("a.yaml", "- id:\xa0a\n  input: b")


def test_a_missing_file(tmp_path):
    with pytest.raises(UsageError, match=r"a\.csv: there is no such file"):
        read_cases(tmp_path / "a.csv", shown="a.csv")


@pytest.mark.parametrize("name", ["a.json", "a.yaml"])
def test_the_nesting_limit_is_exact(read, name):
    def nested(depth):
        return '[{"input": ' + "[" * (depth - 1) + "]" * (depth - 1) + "}]"

    assert len(read(name, nested(MAX_DEPTH))) == 1
    with pytest.raises(UsageError, match="nested"):
        read(name, nested(MAX_DEPTH + 1))


@pytest.mark.parametrize("name", ["a.jsonl", "a.json", "a.yaml", "a.tsv"])
@pytest.mark.parametrize(("limit", "message"), [("MAX_CASES", "more than"), ("MAX_BYTES", "larger than")])
def test_limits_on_size(read, monkeypatch, name, limit, message):
    monkeypatch.setattr(casefile, limit, 1)
    with pytest.raises(UsageError, match=message):
        read(name, SAME[name])


@pytest.mark.parametrize(
    ("name", "start", "case", "end"),
    [
        ("a.jsonl", "", "?\n", ""),
        ("a.json", '[{"a": NaN}', ",{}", "]"),
        ("a.yaml", "cases:\n", "  - *a\n", ""),
    ],
)
def test_too_many_cases_are_refused_before_the_first_is_read(read, name, start, case, end):
    with pytest.raises(UsageError, match="more than 1,000,000 cases"):
        read(name, start + case * (casefile.MAX_CASES + 1) + end)


seeded = settings(derandomize=True, database=None, deadline=None, max_examples=100)
texts = st.text(st.sampled_from("ab é,;|\t\n\"'#:-\\"), max_size=8)
data = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats(allow_nan=False, allow_infinity=False) | texts,
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(texts, inner, max_size=3),
    max_leaves=6,
)


@seeded
@given(st.lists(data, min_size=1, max_size=3))
def test_data_survives_json_and_yaml(read, inputs):
    records = [{"input": value} for value in inputs]
    cases = [Case(input=value) for value in inputs]
    assert read("a.json", json.dumps(records, indent=1)) == cases
    assert read("a.jsonl", "\n".join(map(json.dumps, records))) == cases
    assert read("a.yaml", yaml.safe_dump(records, allow_unicode=True)) == cases


@seeded
@given(st.lists(texts.filter(bool), min_size=1, max_size=4), st.sampled_from(",;\t|"))
def test_quoted_text_survives_csv(read, inputs, separator):
    table = io.StringIO()
    csv.writer(table, delimiter=separator, quoting=csv.QUOTE_ALL).writerows(
        [("id", "input"), *enumerate(inputs)]
    )
    assert [case.input for case in read("a.csv", table.getvalue())] == inputs


@seeded
@given(
    st.sampled_from(sorted(SAME)), st.integers(0, 200), st.integers(0, 5), st.text('[]{}",;:&*!<-\n\t\\ a')
)
def test_a_damaged_file_gives_cases_or_a_usage_error(read, name, at, removed, inserted):
    with suppress(UsageError):
        cases = read(name, SAME[name][:at] + inserted + SAME[name][at + removed :])
        assert cases
        assert all(isinstance(case.id, str) for case in cases)
