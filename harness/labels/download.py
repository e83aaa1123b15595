"""The file of labels that the report page hands to `harness label --from`. `labels.js` writes it."""

from pathlib import Path
from typing import Literal

from pydantic import ValidationError

from harness.errors import UsageError
from harness.labels.files import mistake_in
from harness.labels.label import Label
from harness.store.format import Stored


class _Download(Stored):
    harness_labels: Literal[1]
    suites: dict[str, list[Label]]


def read_download(path: Path) -> dict[str, list[Label]]:
    """Return a downloaded file's labels by suite, or raise `UsageError`."""
    try:
        suites = _Download.model_validate_json(path.read_bytes()).suites
    except OSError as error:
        raise UsageError(f"Cannot read {path}: {error.strerror}. Give the path of the download.") from None
    except ValidationError as error:
        raise UsageError(
            f"{path} is not a file of labels from the report page ({mistake_in(error)[1]}). "
            "Download it from the page again."
        ) from None
    if not any(suites.values()):
        raise UsageError(f"{path} holds no labels. Score a case on the page, and download it again.")
    return suites
