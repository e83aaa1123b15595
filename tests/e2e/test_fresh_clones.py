"""What is committed is all that a fresh clone needs."""

import pytest

from harness.cli.committing import say_what_git_ignores
from harness.settings import Project

STOCK = "__pycache__/\nbuild/\nlib/\nparts/\nenv/\n"  # from GitHub's .gitignore for Python
INDEX = """
import pathlib, pytest
from app import ask

@pytest.fixture(scope="session", autouse=True)
def index(tmp_path_factory):
    file = pathlib.Path("index.txt")
    if not file.exists():
        file.write_text(ask("the documents"))
"""


def commit_and_clone(project, ignore):
    project.write(".gitignore", ignore)
    project.git("init", "-b", "main")
    project.commit()
    project.git("clone", ".", "../clone")
    project.root = project.root.with_name("clone")


@pytest.mark.parametrize("has_repository", [True, False])
def test_long_prompts_are_committed_under_the_stock_gitignore(project, has_repository):
    project.suite("return ask(case.input * 2000)[:1]")
    project.write(".gitignore", STOCK)
    if has_repository:
        project.git("init", "-b", "main")
    assert "git ignores" not in project.record().text + project.accept().text
    recorded = project.files("cassettes")
    commit_and_clone(project, STOCK)
    assert project.files("cassettes") == recorded
    assert any("/parts/" in name for name in recorded)


def test_record_and_accept_name_a_suite_that_git_ignores(project):
    project.suite(head="def build(case)")
    project.write(".gitignore", STOCK)
    project.git("init")
    assert "in cassettes/build/, by the rule build/ (.gitignore, line 2)" in project.record().stdout
    assert "baselines/build/" in project.accept().stdout


FILES = (
    "cassettes/demo/a.json",
    "cassettes/demo/parts/b.json",
    "cassettes/_credentials/OPENAI_API_KEY",
    "cassettes/_staged/demo/STAGE",
    "cassettes/_staged/demo/parts/c.json",
    "cassettes/.DS_Store",
    "baselines/demo.json",
)


@pytest.fixture
def said_under(project, capsys):
    """Give what is said under a .gitignore at the top of a repository that holds the project."""
    for name in FILES:
        project.write(name, "")
    project.git("init", "..")

    def said_under(rules):
        project.write("../.gitignore", rules)
        say_what_git_ignores(Project.at(project.root))
        return capsys.readouterr().out

    return said_under


@pytest.mark.parametrize("rule", ["*.json", "*_KEY", "*credentials*", "cassettes/", "baselines", "demo/"])
def test_a_rule_is_named_with_lines_that_undo_it(said_under, rule):
    said = said_under(rule)
    assert f"by the rule {rule} (.gitignore, line 1)" in said
    assert said_under("\n".join([rule, *(word for word in said.split() if word.startswith("!"))])) == ""


def test_a_stage_keeps_its_parts_unless_it_is_ignored_on_purpose(project, said_under):
    def added():
        return project.git("add", "--dry-run", ".").stdout

    assert said_under("parts/\n.DS_Store") == ""
    assert "_staged/demo/parts/c.json" in added()
    assert said_under("parts/\n_staged/") == ""
    assert "_staged" not in added()


def test_the_prompts_of_a_suite_that_is_kept_out_of_git_stay_out(project, said_under):
    assert "cassettes/demo/parts/" in said_under("**/cassettes/demo/*")
    assert not (project.root / "cassettes/.gitignore").exists()


def test_prune_spares_what_a_warm_cache_hides(project):
    project.suite()
    project.write("conftest.py", INDEX)
    project.prepare()
    said = project.harness("prune").stdout
    assert "Spared 1 unused recording of fixture index (conftest)" in said
    assert "1 unused recording. Nothing" in project.harness("prune", "--cold", "--dry-run").stdout
    commit_and_clone(project, "index.txt")
    project.check()
    project.write("conftest.py", "")
    project.suite(head="def demo(case, tmp_path)")
    assert "Deleted 1 unused recording" in project.harness("prune").stdout
