"""What `harness import` says of a move: how far it got, what each test still needs, and the edit."""

from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

from harness.gate.receipt import Receipt
from harness.moving.draft import Moved, Orders
from harness.moving.move import MoveResult
from harness.report import display
from harness.report.terminal import indented, joined, problem_blocks
from harness.settings import Project

Block = Iterable[str]


def render(project: Project, orders: Orders, result: MoveResult) -> str:
    """Return the report."""
    errors = {test: each.error for test, each in result.outcome.tests.items() if each.error}
    tests = {test: each for test, each in result.outcome.tests.items() if not each.error}
    blocks = [
        _headline(tests, result.trial),
        _listing("Not moved:", [f"{test}: {why}" for test, why in (orders.refused | errors).items()]),
        _listing("Not moved, since pytest skips them here:", orders.skipped),
        *_failing(orders, tests, result.trial),
        _sharing(orders, tests),
        *_using_vcrpy(tests),
        _listing(
            "These pass on a refused connection, which is now their recording. If that is what they test, "
            "mark them `replay(outage=True)`, or `harness record` will try it again:",
            _functions(test for test, each in tests.items() if each.meets_closed_port),
        ),
        _listing(
            "These tests' cassettes lack a part of a request, so an edit to it went unseen. The recordings "
            "hold today's. If it is private, cover it with `redact` in [tool.harness], delete their "
            "folders in cassettes/ and import again:",
            [test for test, each in tests.items() if each.is_filtered or orders.tests[test].hides_a_body],
        ),
        *([display.visible(warning)] for warning in result.warnings),
        _edit(project, orders, tests),
    ]
    return joined(blocks)


def _listing(head: str, lines: Sequence[str]) -> Block:
    if not lines:
        return []
    return [head, *indented(display.one_line(line, 400) for line in lines)]


def _headline(tests: dict[str, Moved], trial: Receipt) -> Iterator[str]:
    new = [each for each in tests.values() if each.calls]
    left = sum(each.was_there for each in tests.values())
    calls = display.count(sum(each.calls for each in new), "call")
    line = f"Moved {display.count(len(new), 'test')}, with {calls}, into cassettes/."
    if left:
        line += f" Left {left:,} alone, which had recordings already."
    yield f"{line} vcrpy's cassettes are unchanged."
    # Many a project marks a whole file, and a test there that makes no call has only to go on passing.
    passed = [test for test in trial.tests if test.outcome == "passed" and test.calls]
    ran = len(passed) + sum(test.outcome == "failed" and test.id in tests for test in trial.tests)
    if ran:
        yield f"In a trial replay with `pytest.mark.replay`, {len(passed):,} of {ran:,} pass."


def _failing(orders: Orders, tests: dict[str, Moved], trial: Receipt) -> Iterator[Block]:
    """Yield each test that fails under our marker, by its cause, and then the edits behind the misses."""
    missed = {problem.case for problem in trial.problems if problem.request}
    stale, mended, varying, others = [], [], [], []
    for test in trial.tests:
        if test.id not in tests:
            continue
        status, has_failed = orders.tests[test.id].status, test.outcome == "failed"
        if status == "varies" and (test.id in missed or not has_failed):
            varying.append(test.id)
        elif status == "stale" and has_failed:
            stale.append(test.id)
        elif status == "stale" and test.outcome == "passed":
            mended.append(test.id)
        elif has_failed:
            others.append(f"{test.id}: {test.message}")
    yield _listing(
        "Stale: these no longer send what their cassettes hold, so they fail. Once they have the new marker, "
        "`harness record` fetches only what has changed.",
        stale,
    )
    yield _listing(
        "These were stale and pass now, as when each reply has found its own request. Check them:",
        mended,
    )
    yield _listing(
        "These send a value that varies, such as an id or today's date. They fail, now or on another day, "
        "until a mask covers it. The failure gives the line to add:",
        varying,
    )
    yield _listing("These fail for another reason:", others)
    yield from problem_blocks([problem for problem in trial.problems if not problem.case], trial.misses)


def _sharing(orders: Orders, tests: dict[str, Moved]) -> Block:
    """A test that plays the whole of a shared cassette has that cassette's number, and needs no word."""
    lines = []
    for test in tests:
        for cassette, calls in orders.tests[test].shared.items():
            played = len(orders.tests[test].played.get(cassette, ()))
            if played < calls:
                lines.append(f"{test}: {played:,} of the {display.count(calls, 'call')} in {cassette}")
    return _listing(
        "These share a cassette, which cannot say whose each call was. So each is held to the calls that it "
        "makes today. Check that none has lost one:",
        lines,
    )


def _using_vcrpy(tests: dict[str, Moved]) -> Iterator[Block]:
    yield _listing(
        "These call vcrpy's `use_cassette`, or a fixture of theirs does. Take that out, and add "
        "`@pytest.mark.replay`:",
        _functions(
            test
            for test, each in tests.items()
            if each.opens_cassette or (each.calls and not each.has_marker)
        ),
    )
    fixtures = sorted({name for each in tests.values() for name in each.vcr_users if name})
    yield _listing(
        "These ask for vcrpy's `vcr` or `vcr_cassette` fixture. Take that out. `harness.calls()` gives a "
        "test its calls:",
        [
            *_functions(test for test, each in tests.items() if "" in each.vcr_users),
            *(f"the fixture {name}" for name in fixtures),
        ],
    )


def _functions(tests: Iterable[str]) -> list[str]:
    """Return the tests' ids without their parameters, each once, since one edit serves them all."""
    functions: dict[str, None] = {}
    for test in tests:
        file, _, name = test.partition("::")
        functions[f"{file}::{name.partition('[')[0]}"] = None
    return list(functions)


def _edit(project: Project, orders: Orders, tests: dict[str, Moved]) -> Block:
    marked = {orders.tests[test].file for test, each in tests.items() if each.has_marker}
    if not marked:
        return []
    edit = "One edit remains. Replace `pytest.mark.vcr`, and any arguments it has, with `pytest.mark.replay`"
    files = _files_with_marker(project, marked)
    if not files:
        return [f"{edit}."]
    return _listing(f"{edit}, in:", files)


def _files_with_marker(project: Project, sources: set[Path]) -> list[str]:
    """Return those of the tests' files, and of the `conftest.py` files above them, that spell the marker."""
    conftests = {folder / "conftest.py" for source in sources for folder in source.parents}
    paths = [path for path in sorted(sources | conftests) if path.is_file()]
    return [project.shown(path) for path in paths if b"mark.vcr" in path.read_bytes()]
