"""What `harness import` says of the traces that it has read."""

from collections.abc import Iterator

from harness.explain.masks import setting
from harness.report import display
from harness.report.terminal import indented
from harness.traces.importing.findings import FAILED_CALL
from harness.traces.importing.run import EMAIL, Imported

# For one trace that has a cause or a finding, and for several. Any other goes by its name.
_WORDS = {
    "truncated": ("cut reply", "cut replies"),
    "refusal": ("refusal", "refusals"),
    "empty": ("empty reply", "empty replies"),
    "not_json": ("reply that is not JSON", "replies that are not JSON"),
    "tool_loop": ("tool loop", "tool loops"),
    "tool_error": ("tool error", "tool errors"),
    FAILED_CALL: ("failed call", "failed calls"),
}


def what_it_saw(result: Imported) -> Iterator[str]:
    """Yield the count of traces and of what went wrong in them, and what they lack."""
    seen = []
    for name, number in sorted(result.findings.items(), key=lambda item: (-item[1], item[0])):
        seen.append(display.count(number, *_WORDS[name]) if name in _WORDS else f"{number:,} with {name}")
    yield f"{display.count(result.traces, 'trace')}: {', '.join(seen) or 'no problem seen'}."
    for gap, number in result.gaps.most_common():
        yield f"{display.count(number, 'trace')} cannot answer every call. {display.one_line(gap, 600)}"
    if result.without_calls:
        yield f"Left out {display.count(result.without_calls, 'trace')} with no model call."
    if result.without_input:
        yield f"Left out {display.count(result.without_input, 'trace')} with no input."
    if result.repeats:
        yield (
            f"Left out {display.count(result.repeats, 'trace')} with a repeated input. "
            "To take one all the same, name it with --id."
        )


def what_it_wrote(result: Imported, cases: str, folder: str, *, dry_run: bool) -> Iterator[str]:
    """Yield the count of new cases, and what a commit will now hold."""
    added = f"{'Would add' if dry_run else 'Added'} {display.count(result.added, 'case')} to {cases}"
    more = " and more" if result.added > len(result.first_added) else ""
    yield f"{added}: {', '.join(result.first_added)}{more}." if result.added else f"{added}."
    if result.already_there:
        yield f"{result.already_there:,} {'was' if result.already_there == 1 else 'were'} there already."
    if result.hidden_anew:
        yield (
            f"Hid more in {display.count(result.hidden_anew, 'file')} of an earlier import. "
            "What was recorded or committed since then still has it."
        )
    if not result.calls:
        return
    calls, results = (
        display.count(result.calls, "model call"),
        display.count(result.tool_results, "tool result"),
    )
    yield ""
    yield f"These {'would' if dry_run else 'now'} hold your users' words. Read them before you commit them:"
    yield f"  {cases}: each trace's input, and production's output"
    yield f"  {folder}/: the prompts and replies of {calls}, and {results}"
    if result.secrets:
        yield f"Secrets are hidden in {display.count(result.secrets, 'trace')}."
    else:
        yield "No secret was found."
    if result.redacted:
        yield f"What `redact` matches is hidden in {display.count(result.redacted, 'trace')}."
    if result.with_emails:
        yield (
            f"There are e-mail addresses in {display.count(result.with_emails, 'trace')}. "
            "To hide them, add this to `redact` in [tool.harness] and import again:"
        )
        yield f"  {setting('redact', [EMAIL])}"


def suite_to_write(name: str, text: str) -> Iterator[str]:
    """Yield a suite for the user to save."""
    yield f"There is no suite {name} yet. Save this as tests/test_{name}.py, and call your app in it:"
    yield ""
    yield from indented(text.splitlines(), 4)
