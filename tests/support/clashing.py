"""A project whose own tests use pytest-snapshot, or another plugin with its flag and its fixture."""

LINE = 'addopts = "-p no:syrupy"'
THEIR_TEST = """
def test_theirs(snapshot):
    assert not type(snapshot).__module__.startswith("syrupy")
"""


def from_record_to_plain_pytest(project):
    """Each command works and names the line, once. With that line plain pytest works too."""
    project.suite()
    project.write("tests/test_theirs.py", THEIR_TEST)
    for result in (project.record(), project.accept(), project.check("-n", "1")):
        assert result.stderr.count(LINE) == 1
        assert "Traceback" not in result.text
    assert len(project.provider.heard) == 2

    project.write("pyproject.toml", f"[tool.pytest.ini_options]\n{LINE}")
    assert "3 passed" in project.pytest().stdout
    assert project.check().stderr == ""
