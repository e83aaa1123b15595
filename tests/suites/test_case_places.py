"""Where each case is written."""

import copy
import dataclasses
import pickle
import sys
from pathlib import Path

import pytest

from harness.suites.case import Case
from harness.suites.suite import ATTRIBUTE, suite

HERE = Path(__file__)


def places(cases, root):
    def demo(case):
        return None

    declared = getattr(suite(cases=cases)(demo), ATTRIBUTE)
    declared.load(root)
    return declared.places


@pytest.mark.parametrize(
    ("name", "text", "lines"),
    [
        ("c.jsonl", '{"id": "a", "input": 1}\n\n{"id": "b", "input": 2}\n', (1, 3)),
        ("c.json", '{"cases": [\n{"id": "a",\n "input": 1},\n{"id": "b", "input": 2}]}', (2, 4)),
        ("c.csv", 'id,input\r\na,"two\r\nlines"\r\n\r\nb,one\r\n', (2, 5)),
        ("c.csv", "sep=;\nid;input\na;1\nb;2\n", (3, 4)),
        ("c.yaml", "# Cases\ncases:\n  - id: a\n    input: 1\n  - id: b\n    input: 2\n", (3, 5)),
    ],
)
def test_a_case_in_a_file_is_at_its_first_line(tmp_path, name, text, lines):
    (tmp_path / name).write_bytes(text.encode())
    assert places(name, tmp_path) == {"a": f"{name}:{lines[0]}", "b": f"{name}:{lines[1]}"}


def test_a_case_in_python_is_at_the_line_that_made_it():
    line = sys._getframe().f_lineno
    cases = [Case("a", 1)]
    cases += [Case("b", 2)]
    assert places(cases, HERE.parent) == {"a": f"{HERE.name}:{line + 1}", "b": f"{HERE.name}:{line + 2}"}


def test_one_that_a_library_made_is_at_its_suite():
    made = dataclasses.replace(Case("a", 1), id="b")
    assert places([made], HERE.parent) == {"b": f"{HERE.name}:{places.__code__.co_firstlineno + 1}"}


def test_a_case_holds_nothing_but_its_fields():
    case = Case("a", 1)
    assert Case(**vars(case)) == copy.deepcopy(case) == pickle.loads(pickle.dumps(case)) == case
