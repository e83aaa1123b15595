"""The floors that we declare are the ones that are tested and documented."""

import tomllib
from pathlib import Path

import pytest
from packaging.requirements import Requirement

REPOSITORY = Path(__file__).parents[1]
DEPENDENCIES = tomllib.loads((REPOSITORY / "pyproject.toml").read_text())["project"]["dependencies"]
FLOORS = {
    requirement.name: next(bound.version for bound in requirement.specifier if bound.operator == ">=")
    for requirement in map(Requirement, DEPENDENCIES)
    if requirement.marker is None
}


def test_the_lowest_pins_are_the_floors():
    lines = (REPOSITORY / "constraints-lowest.txt").read_text().splitlines()
    assert dict(line.split("==") for line in lines if not line.startswith("#")) == FLOORS


def test_the_floors_that_the_manual_names_are_the_declared_ones():
    page = (REPOSITORY / "docs/reference/stacks.md").read_text()
    assert f"from pytest {FLOORS['pytest']} and pydantic {FLOORS['pydantic']}." in page


@pytest.mark.parametrize(
    ("system", "machine", "is_capped"),
    [("darwin", "x86_64", True), ("darwin", "arm64", False), ("linux", "x86_64", False)],
)
def test_only_an_intel_mac_is_held_to_a_cryptography_that_has_a_wheel_for_it(system, machine, is_capped):
    def allowed(lines):
        requirements = [Requirement(line) for line in lines if line.startswith("cryptography")]
        platform = {"sys_platform": system, "platform_machine": machine}
        return [each.specifier for each in requirements if each.marker.evaluate(platform)]

    [[pin]] = allowed((REPOSITORY / "constraints.txt").read_text().splitlines())
    assert all(pin.version in versions for versions in allowed(DEPENDENCIES))
    assert any("49.0.0" not in versions for versions in allowed(DEPENDENCIES)) == is_capped
