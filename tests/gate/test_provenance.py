"""Where in git a run says that it was made."""

from harness.gate.git import provenance
from harness.gate.receipt import Provenance


def test_it_follows_the_repository(project):
    assert provenance(project.root) == Provenance()
    project.git("init", "-b", "trunk")
    assert provenance(project.root) == Provenance()

    project.commit()
    clean = provenance(project.root)
    assert clean.commit == project.git("rev-parse", "HEAD").stdout.strip()
    assert (clean.branch, clean.dirty, clean.on_default_branch) == ("trunk", False, None)

    project.git("branch", "master")
    assert provenance(project.root).on_default_branch is True

    project.write("app.py", "")
    edited = provenance(project.root)
    assert edited.dirty and edited.edits != clean.edits
    project.commit()
    assert provenance(project.root).on_default_branch is False

    project.git("branch", "main")  # it outranks `master`
    project.git("checkout", "master")
    assert provenance(project.root).on_default_branch is True
