"""The floors that we declare are the ones that are tested and documented."""

import tomllib
from pathlib import Path

from packaging.requirements import Requirement

REPOSITORY = Path(__file__).parents[1]
DEPENDENCIES = tomllib.loads((REPOSITORY / "pyproject.toml").read_text())["project"]["dependencies"]
FLOORS = {
    requirement.name: next(bound.version for bound in requirement.specifier if bound.operator == ">=")
    for requirement in map(Requirement, DEPENDENCIES)
}


def test_the_lowest_pins_are_the_floors():
    lines = (REPOSITORY / "constraints-lowest.txt").read_text().splitlines()
    assert dict(line.split("==") for line in lines if not line.startswith("#")) == FLOORS


def test_the_manual_gives_each_floor():
    page = (REPOSITORY / "docs/install.md").read_text()
    assert [name for name, floor in FLOORS.items() if f"| {name} | {floor} " not in page] == []
