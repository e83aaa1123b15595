"""A project's folders, and its `[tool.harness]` table."""

import difflib
import re
import tomllib
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Self

from pydantic import AfterValidator, BaseModel, ConfigDict, Field, ValidationError

from harness.errors import UsageError
from harness.files import portable_name, write_whole

SHARED = "_shared"
RUNS = "runs"  # inside a suite's folder, for what blocks and commands have recorded under that name
TRACES = "traces"  # likewise, for the traces that its cases were imported from


def checked_regex(pattern: str) -> str:
    """Return a mask's or a redaction's pattern, or raise `ValueError`."""
    try:
        if re.compile(pattern).fullmatch(""):
            raise ValueError(f"{pattern!r} matches empty text. Use + where it has *")
    except re.error as error:
        raise ValueError(f"{pattern!r} is not a regular expression ({error})") from None
    return pattern


def _address(address: str) -> str:
    if not re.fullmatch(r"([\w.-]+|\[[0-9a-fA-F:]+\])(:(\d{1,5}|\*))?", address):
        raise ValueError(f'{address!r} is not an address. Write it as "localhost:6333"')
    return address.lower()


class Settings(BaseModel):
    """The `[tool.harness]` table."""

    model_config = ConfigDict(extra="forbid", strict=True)

    mask: list[Annotated[str, AfterValidator(checked_regex)]] = []
    ignore_fields: list[str] = []
    ignore_headers: list[str] = []
    redact: list[Annotated[str, AfterValidator(checked_regex)]] = []
    not_secret: list[str] = []
    passthrough: list[Annotated[str, AfterValidator(_address)]] = []
    model_servers: list[Annotated[str, AfterValidator(_address)]] = []
    block: list[Annotated[str, AfterValidator(_address)]] = []
    env: dict[str, str] = {}
    budget: float = Field(default=10.0, ge=0)
    max_calls: int = Field(default=1000, ge=1)
    max_unpriced: int = Field(default=1000, ge=0)
    allow_downloads: bool = False
    seal: bool = True
    skip_sleeps: bool = True


@dataclass(frozen=True)
class Project:
    """A project's root and settings, and where its files are."""

    root: Path
    settings: Settings
    cassettes_at: Path | None = None  # a copy of its recordings, for a run that must leave them alone

    @classmethod
    def at(cls, root: Path) -> Self:
        """Return the project at `root`, with its settings read."""
        return cls(root, _read_settings(root / "pyproject.toml"))

    @property
    def cassettes(self) -> Path:
        return self.cassettes_at or self.root / "cassettes"

    @property
    def baselines(self) -> Path:
        return self.root / "baselines"

    def folder(self, suite: str) -> Path:
        """Return the folder of a suite's recordings."""
        return self.cassettes / portable_name(suite)

    def stage(self, suite: str) -> Path:
        """Return the folder of a suite's staged rebuild."""
        return self.cassettes / "_staged" / portable_name(suite)

    def baseline(self, name: str) -> Path:
        """Return the path of a suite's or a variant's baseline."""
        return self.baselines / f"{portable_name(name)}.json"

    def scratch(self, name: str) -> Path:
        """Return a folder under `.harness/`, which keeps itself out of git."""
        folder = self.root / ".harness" / name
        if not folder.is_dir():
            write_whole(folder.parent / ".gitignore", "*\n")
            folder.mkdir(exist_ok=True)
        return folder

    def shown(self, path: Path) -> str:
        """Return a path as messages give it: from the root, where it can be."""
        return path.relative_to(self.root).as_posix() if path.is_relative_to(self.root) else str(path)


def _read_settings(path: Path) -> Settings:
    if not path.is_file():
        return Settings()
    try:
        tools = tomllib.loads(path.read_text(encoding="utf-8-sig")).get("tool", {})
        if not isinstance(tools, dict):
            raise UsageError(
                "pyproject.toml: `tool` is not a table. Write the settings under [tool.harness]."
            )
        return Settings.model_validate(tools.get("harness", {}))
    except (tomllib.TOMLDecodeError, UnicodeDecodeError) as error:
        raise UsageError(f"pyproject.toml is not valid TOML: {error}.") from None
    except ValidationError as error:
        first = error.errors()[0]
        name = str(first["loc"][0]) if first["loc"] else ""
        if first["type"] == "extra_forbidden":
            close = difflib.get_close_matches(name, Settings.model_fields, 1)
            fix = f"Did you mean {close[0]}?" if close else f"Use: {', '.join(Settings.model_fields)}."
            raise UsageError(f"pyproject.toml: [tool.harness] has no setting {name}. {fix}") from None
        place = ".".join(str(part) for part in first["loc"])
        reason = first["msg"].removeprefix("Value error, ")
        raise UsageError(f"pyproject.toml: [tool.harness] {place}: {reason}.") from None
