"""`harness import FILE... --suite NAME`, as marked tests meet it."""

import pytest

from harness.store.older.imported import own_file
from tests.imports.vcr_project import PETS, change_marker, one_after_another, outcomes, record_with_vcrpy

FOLDER = "tests/cassettes/test_old"
IMPORTED = ("-k", "test_pet or test_steps")


@pytest.fixture
def pets(project):
    project.provider.answer = one_after_another("cat", "dog", "heads", "tails")
    record_with_vcrpy(project, "recording", PETS)
    change_marker(project)
    return project


def test_each_test_gets_its_own_files_replies_and_is_held_to_their_number(pets):
    pets.harness("import", f"{FOLDER}/test_pet[cat].yaml", "--suite", "test_pet")
    said = pets.harness("import", f"{FOLDER}/test_pet[dog].yaml", "--suite", "test_pet").stdout
    assert "Another reply to the same request" in said
    pets.harness("import", f"{FOLDER}/test_steps.yaml", "--suite", "test_steps")
    before = pets.files("cassettes")
    pets.harness(
        "import", f"{FOLDER}/test_pet[dog].yaml", f"{FOLDER}/test_pet[cat].yaml", "--suite", "test_pet"
    )
    assert pets.files("cassettes") == before
    assert set(outcomes(pets, *IMPORTED)[0].values()) == {"passed"}

    pets.edit("tests/test_old.py", '["a", "b", "c"]', '["a"]')
    found, text = outcomes(pets, *IMPORTED)
    assert found == {"test_pet[cat]": "passed", "test_pet[dog]": "passed", "test_steps": "failed"}
    assert f"It made 1 call, and 3 when it was recorded in {FOLDER}/test_steps.yaml" in text

    pets.record(*IMPORTED)
    assert not pets.provider.heard
    assert set(outcomes(pets, *IMPORTED)[0].values()) == {"passed"}


def test_a_test_may_use_another_file_beside_its_own_and_is_held_to_both(project):
    tests = """
        @pytest.mark.vcr
        def test_x():
            with vcrpy.use_cassette("login.yaml"):
                ask("log in")
            ask("a"); ask("b")
    """
    record_with_vcrpy(project, "recording", tests)
    project.harness("import", "login.yaml", f"{FOLDER}/test_x.yaml", "--suite", "test_x")
    change_marker(project)
    project.edit("tests/test_old.py", 'with vcrpy.use_cassette("login.yaml")', "if True")

    project.pytest()
    project.edit("tests/test_old.py", '; ask("b")', "")
    project.pytest(code=1)


def test_rival_replies_from_files_with_other_names_answer_no_marked_test(pets):
    for number, path in enumerate(sorted((pets.root / FOLDER).glob("test_pet*"))):
        path.rename(pets.root / f"{number}.yaml")
    pets.harness("import", "0.yaml", "1.yaml", "--suite", "test_pet")
    pets.edit("tests/test_old.py", " == pet", "")
    found, text = outcomes(pets, "-k", "pet")
    assert found == {"test_pet[cat]": "failed", "test_pet[dog]": "failed"}
    assert "has no recording" in text


@pytest.mark.parametrize(
    ("test", "files", "own"),
    [
        ("t/test_a.py::test_x", ["c/test_x.yaml", "c/test_x[1].yaml", "c/a_test_x.yaml"], 0),
        ("t/test_a.py::Outer::Inner::test_x[a::b/c]", ["c/test_x.yaml", "c/Inner.test_x[a--b-c].json"], 1),
        ("t/test_a.py::test_x[a/b]", ["t/cassettes/test_x[a/b].yaml"], 0),
        ("t/test_b.py::test_x", ["t/cassettes/test_a/test_x.yaml", "t/cassettes/test_b/test_x.yaml"], 1),
        ("u/test_a.py::test_x", ["t/cassettes/test_a/test_x.yaml", "u/cassettes/test_a/test_x.yaml"], 1),
        ("u/test_a.py::test_x", ["t/cassettes/test_x.yaml", "u/cassettes/test_x.yaml"], 1),
        ("t/test_a.py::test_x", ["one/test_x.yaml", "two/test_x.yaml"], None),
    ],
)
def test_a_tests_own_file_is_the_one_that_vcrpys_plugins_would_open(test, files, own):
    assert own_file(files, test) == (None if own is None else files[own])
