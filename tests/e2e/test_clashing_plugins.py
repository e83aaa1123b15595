"""syrupy comes with us, and pytest will not start if another plugin has one of its flags."""

from tests.support.clashing import LINE, from_record_to_plain_pytest

PLUGIN = """
import pytest

def pytest_addoption(parser):
    parser.getgroup("{name}").addoption("{flag}", action="store_true")

@pytest.fixture
def snapshot():
    return "theirs"
"""


def install(project, name):
    project.write(f"site/{name}.py", PLUGIN.format(name=name, flag="--snapshot-update"))
    project.write(f"site/{name}-1.dist-info/METADATA", f"Name: {name}\nVersion: 1\n")
    project.write(f"site/{name}-1.dist-info/entry_points.txt", f"[pytest11]\n{name} = {name}\n")
    project.env["PYTHONPATH"] = str(project.root / "site")


def test_the_commands_work_and_name_the_line_that_plain_pytest_needs(project):
    install(project, "pictures")
    from_record_to_plain_pytest(project)


def test_record_needs_no_fork_for_that_and_the_flag_may_be_a_conftests(project):
    project.write("conftest.py", PLUGIN.format(name="own", flag="--snapshot-details"))
    project.suite()
    as_on_a_mac = ["-c", "import replay_harness; replay_harness.main()", "record"]
    result = project.run("python", *as_on_a_mac, env=project.keys)
    assert LINE in result.stderr
    assert "Traceback" not in result.text


def test_a_clash_between_two_others_is_not_blamed_on_syrupy(project):
    install(project, "one")
    install(project, "two")
    project.suite()
    said = project.harness("check", code=3).text
    assert "--snapshot-update" in said
    assert LINE not in said
