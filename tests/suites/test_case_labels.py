"""A label never reaches the app, and a row is never lost, without a word."""

import re

import pytest

import harness
from harness import Case, metrics
from harness.errors import UsageError
from harness.suites.suite import ATTRIBUTE


def correct(case, output):
    return output == case.expected


@pytest.fixture
def load(tmp_path):
    def load(name, text, function=lambda case: case.input, **options):
        (tmp_path / name).write_text(text, encoding="utf-8")
        function.__name__ = "demo"
        suite = getattr(harness.suite(cases=name, **options)(function), ATTRIBUTE)
        return [case for case, _ in suite.load(tmp_path)]

    return load


def refusal(load, *arguments, **options):
    with pytest.raises(UsageError) as raised:
        load(*arguments, **options)
    return str(raised.value)


def advice(message):
    """The options that a message says to pass."""
    return eval(f"dict({re.search(r'Pass (.*?) to harness.suite', message)[1]})")


ASSERT = [{"type": "equals", "value": "So"}]
FOREIGN = [
    ("a.csv", "question,answer\nWhy?,So", "Why?", "So"),
    ("a.csv", "ID;Frage;Antwort\n1;Why?;So", "Why?", "So"),
    ("a.tsv", "Label\tText\nSo\tWhy?", "Why?", "So"),
    ("a.csv", "review,sentiment\nWhy?,So", "Why?", "So"),
    ("a.csv", "question,answer,ground_truth\nWhy?,Eh,So", "Why?", "So"),
    ("a.csv", "question,context,Expected Answer\nWhy?,c,So", {"question": "Why?", "context": "c"}, "So"),
    ("a.csv", "a,b,__expected1,__expected2,__description\n1,2,So,x,y", {"a": "1", "b": "2"}, "So"),
    ("a.csv", "input,__expected\nWhy?,So", "Why?", "So"),
    ("a.jsonl", '{"input": [{"role": "user"}], "ideal": ["So"]}', [{"role": "user"}], ["So"]),
    ("a.jsonl", '{"input": "Why?", "target": "So"}', "Why?", "So"),
    ("a.jsonl", '{"prompt": "Why?", "completion": "So"}', "Why?", "So"),
    ("a.json", '[{"input": "Why?", "expectedOutput": "So"}]', "Why?", "So"),
    ("a.json", '[{"inputs": {"q": 1}, "outputs": {"a": 2}}]', {"q": 1}, {"a": 2}),
    ("a.yaml", f"- description: d\n  vars: {{q: 1}}\n  assert: {ASSERT}", {"q": 1}, ASSERT),
]


@pytest.mark.parametrize("scored_by", [[], [correct]], ids=["unscored", "scored"])
@pytest.mark.parametrize(("name", "text", "input", "expected"), FOREIGN, ids=range(len(FOREIGN)))
def test_a_refusal_gives_the_options_that_read_the_file_right(load, name, text, input, expected, scored_by):
    options = advice(refusal(load, name, text, metrics=scored_by))
    [case] = load(name, text, metrics=scored_by, **options)
    assert (case.input, case.expected) == (input, expected)


@pytest.mark.parametrize(
    "metric", [correct, metrics.exact_match, metrics.f1(positive="x"), lambda output, expected: 1]
)
def test_a_label_of_any_name_is_missed_by_a_metric_that_needs_one(load, metric):
    message = refusal(load, "a.csv", "ticket,team\nHelp,billing", metrics=[harness.metric(metric, name="m")])
    assert advice(message) == {"input": "ticket", "expected": "team"}


def test_naming_the_input_alone_does_not_leave_a_metric_without_its_label(load):
    message = refusal(load, "a.csv", "question,answer\nWhy?,So", input="question", metrics=[correct])
    assert advice(message) == {"expected": "answer"}


def test_a_second_promptfoo_assertion_is_kept_out_of_the_input(load):
    message = refusal(load, "a.csv", "q,__expected1,__expected2\n1,2,3", expected="__expected1")
    assert advice(message) == {"input": "q"}


@pytest.mark.parametrize("input", ["input", "question"])
def test_a_label_under_a_second_name_is_refused(load, input):
    text = f'{{"{input}": 1, "expected": 1}}\n{{"{input}": 2, "answer": 2}}'
    assert "line 2: this case has 'answer' where others have 'expected'" in refusal(load, "a.jsonl", text)


@pytest.mark.parametrize("typo", ["expeted", "Exepcted", "excepted"])
def test_a_misspelt_label_is_refused(load, typo):
    text = f'{{"input": 1, "expected": 1}}\n{{"input": 2, "{typo}": 2}}'
    assert f"line 2: this case has '{typo}' where others have 'expected'" in refusal(load, "a.jsonl", text)


def test_a_misspelt_header_is_refused(load):
    assert advice(refusal(load, "a.csv", "input,expeted\nWhy?,So", metrics=[correct])) == {
        "expected": "expeted"
    }


@pytest.mark.parametrize("column", ["unexpected", "rejected", "selected"])
def test_a_column_that_only_rhymes_with_the_label_is_extra(load, column):
    cases = load("a.jsonl", f'{{"input": 1, "expected": 1}}\n{{"input": 2, "{column}": 2}}')
    assert cases[1].extra == {column: 2}


def test_a_fine_tuning_file_is_refused(load):
    text = '{"messages": [{"role": "user", "content": "Why?"}, {"role": "assistant", "content": "So"}]}'
    assert "line 1: 'messages' ends with the assistant's answer" in refusal(load, "a.jsonl", text)


@pytest.mark.parametrize(
    ("text", "input"),
    [
        ("city,unit\nOslo,C", {"city": "Oslo", "unit": "C"}),
        (
            "category,Price (USD),Date of birth\na,1,2",
            {"category": "a", "Price (USD)": "1", "Date of birth": "2"},
        ),
        ("topic,output_format\na,b", {"topic": "a", "output_format": "b"}),
        ("question\nWhy is it so?", {"question": "Why is it so?"}),
        ("question,answer,expected\na,b,good", {"question": "a", "answer": "b"}),
        ("input,category,max_output_tokens\na,b,9", "a"),
    ],
)
def test_columns_that_are_no_label_stay_where_they_were(load, text, input):
    [case] = load("a.csv", text, metrics=[metrics.judge("Is it kind?", model="m")])
    assert case.input == input


def test_a_column_that_the_suite_reads_by_name_stays_where_it_was(load):
    def right(case, output):
        return output in (case.input["answer"], case.extra["ideal"])

    assert load("a.csv", "question,answer\na,b", metrics=[right])[0].input == {"question": "a", "answer": "b"}
    assert load("a.csv", "input,ideal\na,b", metrics=[right])[0].extra == {"ideal": "b"}


def test_a_header_that_the_suite_reads_by_name_may_be_a_sentence(load):
    assert len(load("a.csv", "How was it?\nFine", lambda case: case.input["How was it?"])) == 1


def test_listing_every_column_gives_the_cases_that_the_default_gave(load):
    assert load("a.csv", "city,unit\nOslo,C", input=["City", "unit"]) == load("a.csv", "city,unit\nOslo,C")


def test_columns_that_are_not_listed_are_extra(load):
    assert load("a.csv", "id,question,answer,note\n1,a,b,c", input=["question", "answer"]) == [
        Case("1", {"question": "a", "answer": "b"}, None, [], {"note": "c"})
    ]


@pytest.mark.parametrize(
    ("input", "message"),
    [([], "is not a name"), (["a", None], "is not a name"), (["a", "b"], "no such"), (["expected"], "label")],
)
def test_a_bad_list_of_input_columns(load, input, message):
    assert message in refusal(load, "a.csv", "a,expected\n1,2", input=input)


@pytest.mark.parametrize(
    "text",
    [
        "I was charged twice,billing\nThe app crashes,bug",
        "Why?;So\nHow?;Thus",
        "great,positive\nawful,negative\nfine,positive",
        "1,hi,greeting\n2,bye,farewell",
        "q1,hi\nq2,bye",
        "reset my password\nclose my account",
        "4,4\n5,6",
        "请问怎么退款。,账单\n打不开,故障",
        "Paris,France\nRome,Italy",
    ],
)
def test_a_first_row_that_is_a_case_is_not_lost(load, text):
    scored_by = [correct] if "Paris" in text else []  # only a metric can tell these from names
    assert "add a first line" in refusal(load, "a.csv", text, metrics=scored_by).lower()


@pytest.mark.parametrize(
    ("name", "menu"),
    [("a.xlsx", "CSV UTF-8"), ("a.XLS", "CSV UTF-8"), ("a.ods", "Text CSV"), ("a.numbers", "Export To")],
)
def test_a_spreadsheet_is_refused_with_the_way_to_export_it(load, name, menu):
    message = refusal(load, name, "PK\3\4")
    assert menu in message
    assert message.endswith('cases="a.csv".')


def test_a_name_that_is_looked_up_in_the_output_excuses_no_column(load):
    message = refusal(load, "a.csv", "question,answer\nWhy?,So", lambda case: dict(case.input)["answer"])
    assert advice(message) == {"input": "question", "expected": "answer"}


def test_a_column_that_is_read_through_a_variable_stays_where_it_was(load):
    def demo(case):
        row = case.input
        return row.get("answer")

    assert load("a.csv", "question,answer\na,b", demo)[0].input == {"question": "a", "answer": "b"}


def test_a_history_beside_the_next_message_is_no_fine_tuning_file(load):
    assert load("a.jsonl", '{"history": [{"role": "assistant", "content": "Hi"}], "message": "Why?"}')
