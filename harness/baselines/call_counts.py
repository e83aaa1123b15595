"""How many calls each marked test made when it was recorded. Such a test has no baseline to hold that."""

import hashlib
from pathlib import Path

from harness.errors import DamagedFile
from harness.files import write_whole
from harness.store.cassettes import Store
from harness.store.format import Stored

FOLDER = "tests"


class Calls(Stored):
    """A test's calls up to its end, and after it."""

    test: str = ""  # for people
    calls: int
    in_teardown: int = 0
    imported_from: str | None = None  # a digest of the cassettes, if the numbers are theirs


def count_file(folder: Path, test: str) -> Path:
    """Return the path of a test's count in a folder of recordings."""
    return folder / FOLDER / f"{hashlib.sha256(test.encode()).hexdigest()[:16]}.json"


def recorded_calls(store: Store, test: str) -> Calls | None:
    """Return a test's count, or None if it has none. Raises `DamagedFile`."""
    for path in (count_file(folder.path, test) for folder in store.folders):
        try:
            return Calls.model_validate_json(path.read_bytes())
        except FileNotFoundError:
            continue
        except (OSError, ValueError):
            shown = store.cassettes.project.shown(path)
            raise DamagedFile(f"{shown} is damaged. Delete it, and run `harness record`.") from None
    return None


def note_calls(store: Store, test: str, made: Calls) -> None:
    """Keep a test's count."""
    if recorded_calls(store, test) != (named := made.model_copy(update={"test": test})):
        text = named.model_dump_json(indent=1, exclude_defaults=True)
        write_whole(count_file(store.folders[0].path, test), text + "\n")
