"""Replies that were imported from files, which name no test. Each take says which files held it.

A suite's cases share them, and get the first. A marked test is held to one file, as it was under vcrpy.
"""

import re
from collections import defaultdict
from collections.abc import Iterable
from pathlib import PurePosixPath

from harness.store.format import Recording, Take

_NOT_IN_A_NAME = re.compile(r"""[<>?%*:|"'/\\]""")  # pytest-recording puts a dash for each
_SUFFIX = re.compile(r"\.(ya?ml|json)(\.gz)?$")


def files_in(recordings: Iterable[Recording]) -> dict[str, int]:
    """Return each file that these were imported from, with the number of its calls."""
    files: dict[str, int] = {}
    for recording in recordings:
        for take in recording.takes:
            files |= take.files
    return files


def own_file(files: Iterable[str], test: str) -> str | None:
    """Return the one file that has the name which vcrpy's plugins give this test's cassette, if any has."""
    source, _, inner = test.partition("::")
    function, bracket, parameters = inner.partition("[")
    name = _NOT_IN_A_NAME.sub("-", ".".join(function.split("::")[-2:]) + bracket + parameters)
    # pytest-vcr makes a folder of a slash in the name, so the whole path is compared.
    named = [
        file for file in files if f"-{_NOT_IN_A_NAME.sub('-', _SUFFIX.sub('', file))}".endswith(f"-{name}")
    ]
    module = PurePosixPath(source)
    for candidates in (
        named,
        [file for file in named if PurePosixPath(file).parent.name == module.stem],
        [file for file in named if PurePosixPath(file).parent == module.parent / "cassettes" / module.stem],
        [file for file in named if PurePosixPath(file).parent == module.parent / "cassettes"],
    ):
        if len(candidates) == 1:
            return candidates[0]
    return None


def for_a_test(recording: Recording, own: str | None) -> Recording | None:
    """Return a recording with the takes that may answer a test whose file is `own`, or None if none may."""
    rivals: dict[tuple[int, int], list[Take]] = defaultdict(list)
    for take in recording.takes:
        rivals[take.sample, take.n].append(take)
    takes = []
    for same_place in rivals.values():
        fitting = [take for take in same_place if own in take.files]
        fitting += [take for take in same_place if not take.files]
        if len(same_place) == 1:  # no other file has another
            fitting += same_place
        takes += fitting[:1]
    if not takes:
        return None
    return recording.model_copy(update={"takes": takes})
