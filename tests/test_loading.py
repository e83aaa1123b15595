"""Patterns that are compiled when they are first used."""

import importlib
import re
from pathlib import Path

import harness
from harness.loading import PatternOnUse, pattern_on_use


def test_a_pattern_keeps_its_flags():
    pattern = pattern_on_use(r"a(b)", re.I)
    assert [pattern.search("xAB")[1], pattern.search("xab")[1], pattern.match("xab")] == ["B", "b", None]


def test_every_such_pattern_compiles():
    package, patterns = Path(harness.__file__).parent, []
    for path in package.rglob("*.py"):
        if b"= pattern_on_use(" in path.read_bytes():
            module = importlib.import_module(".".join(path.relative_to(package.parent).with_suffix("").parts))
            patterns += [each for each in vars(module).values() if isinstance(each, PatternOnUse)]
    assert patterns
    assert all(pattern.pattern for pattern in patterns)
