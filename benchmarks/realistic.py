"""A suite as people have them, replayed by us, by cassetter and by vcrpy, and run over an in-memory mock.

It has 300 tests in 30 files, each with its own cassette and one to six calls. Half of the tests stream.
A recorder's own cost is its whole run of pytest less the mock's.
"""

from importlib.metadata import entry_points

from benchmarks.measuring import measured, medians, row
from tests.support.provider import Reply

_FILES, _TESTS_A_FILE = 30, 10
_ROUNDS = 9
_IMPORTS = "import pytest\nfrom benchmarks.realistic_app import ANSWER, chat\n"
_TEST = """

{mark}
def test_chat_{number}():
    assert chat({number}, {turns}, streamed={streamed}) == [ANSWER] * {turns}
"""
# As each one's documents say for a suite that must notice a changed request, and keep its key out.
_VCR_CONFIG = """
import pytest

@pytest.fixture(scope="module")
def vcr_config():
    return {options}
"""
_CASSETTER_OPTIONS = {"match_on": ["method", "uri", "json_body"]}
_VCRPY_OPTIONS = {"match_on": ["method", "uri", "body"], "filter_headers": ["authorization"]}
# The app has none of these. Both peers would import each that they found among our dev tools.
_ABSENT = """
import sys

for name in "aiohttp botocore grpc httplib2 httpx requests tornado urllib3 websockets".split():
    sys.modules[name] = None
"""


def _provider_says(heard):
    from benchmarks.realistic_app import EVENTS, HEADERS, WHOLE, is_streamed

    if is_streamed(heard.body):
        return Reply(headers=HEADERS | {"content-type": "text/event-stream"}, chunks=EVENTS)
    return Reply(WHOLE, headers=HEADERS)


def _project(make, mark, *packages):
    """Return the suite under a marker. pytest loads only the plugins of openai and of these packages."""
    project = make()
    project.provider.answer = _provider_says
    installed = {"anyio", *packages}
    plugins = entry_points(group="pytest11")
    absent = (each.name for each in plugins if each.dist.name.replace("_", "-") not in installed)
    project.env["PYTEST_ADDOPTS"] = " ".join(["-p absent", *(f"-p no:{name}" for name in absent)])
    project.env["PYTHONPATH"] += f":{project.root}"
    project.write("absent.py", _ABSENT)
    for file in range(_FILES):
        numbers = range(file * _TESTS_A_FILE, (file + 1) * _TESTS_A_FILE)
        tests = (
            _TEST.format(mark=mark, number=n, turns=1 + n // 2 % 6, streamed=n % 2 == 1) for n in numbers
        )
        project.write(f"tests/test_chat_{file}.py", _IMPORTS + "".join(tests))
    return project


def _with_mock(make):
    project = _project(make, "")
    project.env["BENCH_MOCK"] = "1"
    return project


def _with_harness(make):
    project = _project(
        make, "@pytest.mark.replay", "replay-harness", "pytest-xdist", "syrupy", "time-machine"
    )
    project.record()
    return project


def _with_peer(make, package, options):
    project = _project(make, "@pytest.mark.vcr", package)
    project.write("conftest.py", _VCR_CONFIG.format(options=options))
    project.pytest("--record-mode=once")
    return project


def _replay(project):
    """Return the CPU seconds of a run in which every test passes, and the provider hears nothing."""
    project.provider.heard.clear()
    project.files()  # into the system's cache, as they are after a checkout
    cost = measured(project, "pytest", "-q")
    assert f"{_FILES * _TESTS_A_FILE} passed" in cost.output and not project.provider.heard, cost.output
    return cost.cpu


def realistic(make):
    projects = [
        _with_mock(make),
        _with_harness(make),
        _with_peer(make, "cassetter", _CASSETTER_OPTIONS),
        _with_peer(make, "pytest-recording", _VCRPY_OPTIONS),
    ]
    mock, ours, cassetter, vcrpy = medians(_ROUNDS, *(lambda each=each: _replay(each) for each in projects))
    for name, target, theirs in (("cassetter", "0.5", cassetter), ("vcrpy", "0.2", vcrpy)):
        yield row(f"Our own cost on a suite of 300 tests, over {name}'s", target, ours - mock, theirs - mock)
        yield row(f"That suite's whole run with us, over one with {name}", "", ours, theirs)
    yield row("That suite's whole run with us, over one with an in-memory mock", "", ours, mock)
