"""The files of labels."""

import random

import pytest

from harness.labels.files import read_labels, write_label
from harness.labels.label import Label
from harness.labels.place import labels_folder
from harness.settings import Project
from harness.suites.suite import ATTRIBUTE, suite

FOLDER = "fixtures/demo.labels"


def label(case="a", score=1.0):
    return Label(case=case, metric="kind", score=score, seen="0123456789abcdef")


@pytest.fixture
def here(tmp_path):
    return Project.at(tmp_path)


def test_any_id_gets_a_file_of_its_own_in_the_folder(here):
    ids = ["a", "A", "../up", "con", ".", "é" * 300, "é" * 301, "two\nlines", "=======", "a\u2028======="]
    paths = [write_label(here, FOLDER, label(each)) for each in ids]
    assert {path.parent for path in paths} == {here.root / FOLDER}
    assert len({path.name.casefold() for path in paths}) == len(ids)
    assert read_labels(here, FOLDER) == ({label(each).key: label(each) for each in ids}, [])


@pytest.mark.parametrize(
    ("old", "new", "said"),
    [
        (b' "score"', b'<<<<<<< HEAD\n "score"', "line 4: a merge left a conflict here"),
        (b"1.0", b"NaN", "line 4: score: "),
        (b"1.0", b"true", "line 4: score: "),
        (b"1.0", b"9" * 5000, "line 1: it holds a number too long"),
        (b'"kind"', b"kind", "line 3: this is not JSON"),
        (b"kind", b"\xff", "line 3: this is not UTF-8"),
        (b'"a"', b'"c"', "line 1: the label that it holds belongs in a file named c.kind."),
    ],
    ids=lambda value: str(value)[:20],
)
def test_damage_is_told_by_file_and_line_and_spares_the_rest(here, old, new, said):
    path = write_label(here, FOLDER, label())
    write_label(here, FOLDER, label("b"))
    path.write_bytes(path.read_bytes().replace(old, new))
    labels, [message] = read_labels(here, FOLDER)
    assert list(labels.values()) == [label("b")]
    assert message.startswith(f"{FOLDER}/{path.name}, {said}")


def test_no_bytes_raise(here):
    path, chance = write_label(here, FOLDER, label()), random.Random(0)
    whole = path.read_bytes()
    for _ in range(300):
        start = chance.randrange(len(whole))
        path.write_bytes(whole[:start] + chance.randbytes(chance.randrange(3)) + whole[start + 2 :])
        assert sum(map(len, read_labels(here, FOLDER))) == 1


def test_line_ends_and_a_killed_writers_draft_do_no_harm(here):
    path = write_label(here, FOLDER, label())
    path.write_bytes(path.read_bytes().replace(b"\n", b"\r\n"))
    path.with_name(".0a1b.harness-tmp").write_text("{")
    assert read_labels(here, FOLDER) == ({label().key: label()}, [])


@pytest.mark.parametrize(
    ("cases", "folder"),
    [("data/all.csv", "data/demo.labels"), ([], "tests/demo.labels"), ("../all.csv", "tests/demo.labels")],
)
def test_the_folder_is_beside_the_cases_and_inside_the_project(here, cases, folder):
    @suite(cases=cases)
    def demo(case):
        pass

    assert labels_folder(here, getattr(demo, ATTRIBUTE), here.root / "tests/test_demo.py") == folder
