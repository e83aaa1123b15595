"""The types that explain requests that have no recording."""

from harness.store.format import Stored


class Edit(Stored):
    """One place where a request differs from its nearest recording."""

    path: str  # such as `messages[0].content`
    before: str | None  # the changed words with some context; None when the field was absent
    after: str | None
    removed: list[str] = []  # the changed spans alone, for highlighting
    added: list[str] = []


class MissGroup(Stored):
    """Misses with one cause."""

    count: int
    cases: list[str]
    request: str  # the first one's method and URL
    edits: list[Edit] = []  # from the nearest recording; empty when there is none
    hint: str | None = None  # the cause in words, where it is not an edit
    mask: str | None = None  # a regular expression that covers the edit, when it looks volatile
    headers: list[str] = []  # those whose values differ
    ignore_fields: list[str] = []  # the whole setting under which the edit is none, if it is to options alone
    also: list["MissGroup"] = []  # what some of them have besides
    part_of: "MissGroup | None" = None  # the whole run's group, when other suites have the same cause
