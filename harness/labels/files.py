"""The files of a suite's labels.

Each label is a file of its own. So two branches, or two commands at once, meet only when they label the same
output, and a write needs no lock.
"""

import json
import os
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from pydantic import ValidationError

from harness.files import portable_name, write_whole
from harness.labels.label import Label, LabelKey
from harness.settings import Project
from harness.suites.outputs.plain import digest

# No case file ends so. Code that gathers a folder's *.json or *.jsonl as cases passes over a label.
SUFFIX = ".label"
_LONGEST_NAME_PART = 40
_CONFLICT_MARKERS = ("<<<<<<<", "=======", ">>>>>>>")


class KeptLabels(NamedTuple):
    """What a folder holds."""

    labels: dict[LabelKey, Label]
    damage: list[str]  # a message for each file that cannot be used


class _Damaged(Exception):
    def __init__(self, what: str, line: int = 1) -> None:
        super().__init__(f"line {line}: {what}")


def read_labels(project: Project, folder: str) -> KeptLabels:
    """Return the labels in a folder of the project. Nothing that it holds can raise."""
    kept = KeptLabels({}, [])
    try:
        names = sorted(os.listdir(project.root / folder))  # noqa: PTH208
    except FileNotFoundError:
        return kept
    except OSError as error:
        kept.damage.append(f"{folder} cannot be read: {error.strerror}. No label in it counts.")
        return kept
    for name in names:
        if not name.endswith(SUFFIX) or name.startswith("."):  # macOS leaves ._NAME beside a copied file
            continue
        try:
            label = _read(project.root / folder / name)
        except _Damaged as error:
            kept.damage.append(
                f"{folder}/{name}, {error}. This label does not count. "
                "Mend the file, or delete it and label the case again."
            )
        else:
            kept.labels[label.key] = label
    return kept


def write_label(project: Project, folder: str, label: Label) -> Path:
    """Keep a label, in place of any other for the same output, and return its file."""
    path = project.root / folder / file_name(label)
    text = json.dumps(label.model_dump(exclude_none=True), indent=1, ensure_ascii=False)
    write_whole(path, text + "\n")
    return path


def file_name(label: Label) -> str:
    """Return the name of a label's file. The digest keeps apart names that are cut, or differ in case."""
    case, metric = (portable_name(name)[:_LONGEST_NAME_PART] for name in (label.case, label.metric))
    return f"{case}.{metric}.{digest(label.key)[:12]}{SUFFIX}"


def mistake_in(error: ValidationError) -> tuple[Sequence[str | int], str]:
    """Return where the first mistake is, and words for it that do not quote the value."""
    first = error.errors()[0]
    place = first["loc"]
    if not place:
        return place, first["msg"]
    return place, f"{place[-1]}: {first['msg']}"


def _read(path: Path) -> Label:
    try:
        text = path.read_text(encoding="utf-8-sig")
    except UnicodeDecodeError as error:
        raise _Damaged("this is not UTF-8 text", error.object.count(b"\n", 0, error.start) + 1) from None
    except OSError as error:
        raise _Damaged(f"the file cannot be read ({error.strerror})") from None
    label = _parse(text)
    # Or a copy would give one output two labels, and labelling it again would replace only one.
    if path.name != file_name(label):
        raise _Damaged(f"the label that it holds belongs in a file named {file_name(label)}")
    return label


def _parse(text: str) -> Label:
    lines = text.split("\n")
    for number, line in enumerate(lines, 1):
        if line.startswith(_CONFLICT_MARKERS):
            raise _Damaged("a merge left a conflict here", number)
    try:
        json.loads(text)  # pydantic's own error has no field for the line
        return Label.model_validate_json(text)
    except json.JSONDecodeError as error:
        raise _Damaged(f"this is not JSON ({error.msg})", error.lineno) from None
    except ValidationError as error:
        place, words = mistake_in(error)
        numbers = (number for number, line in enumerate(lines, 1) if place and f'"{place[0]}":' in line)
        raise _Damaged(words, next(numbers, 1)) from None
    except (ValueError, RecursionError):
        raise _Damaged("it holds a number too long, or a list too deep, to be read") from None
