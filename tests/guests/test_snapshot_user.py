"""An app on pytest 7.4 whose own tests use pytest-snapshot, which has syrupy's `--snapshot-update`."""

import importlib.util

import pytest

from tests.support.clashing import from_record_to_plain_pytest

pytestmark = pytest.mark.skipif(
    not importlib.util.find_spec("pytest_snapshot"), reason="`make guest-snapshot_user` installs it"
)


def test_the_commands_work_and_name_the_line_that_plain_pytest_needs(project):
    from_record_to_plain_pytest(project)
