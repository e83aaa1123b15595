"""Unmarked tests end the same way beside a suite as they do with no plugin at all."""

import random
from xml.etree import ElementTree

import pytest

from tests.support.provider import failure

KEY = "OPENAI_API_KEY"

READ = f"KEY = os.getenv('{KEY}')"
DEFAULT = f"os.environ.setdefault('{KEY}', 'test')"
# How a project gives the key a value of its own.
SOURCES = {
    "nothing": {},
    "conftest setdefault": {"conftest.py": f"import os\n{DEFAULT}"},
    "conftest getenv": {
        "conftest.py": f"""
            import os
            def pytest_configure():
                os.environ["{KEY}"] = os.getenv("{KEY}", "test")
        """
    },
    "session fixture": {
        "conftest.py": f"""
            import os, pytest
            @pytest.fixture(scope="session", autouse=True)
            def key():
                if not os.getenv("{KEY}"):
                    os.environ["{KEY}"] = "test"
        """
    },
    "dotenv_values": {
        ".env": f"{KEY}=from-the-file",
        "conftest.py": "import dotenv, os\nos.environ.update(dotenv.dotenv_values('.env'))",
    },
    "app setdefault": {"config.py": f"import os\n{DEFAULT}\n{READ}"},
    "load_dotenv": {
        "deploy/.env.test": f"export {KEY}='from-the-file'",
        "config.py": f"import dotenv, os\ndotenv.load_dotenv('deploy/.env.test')\n{READ}",
    },
    "pydantic-settings": {
        ".env": f"{KEY}=from-the-file # a comment",
        "config.py": """
            from pydantic_settings import BaseSettings
            class Settings(BaseSettings, env_file=".env"):
                openai_api_key: str
            KEY = Settings().openai_api_key
        """,
    },
    "a file that nothing loads": {".env": f"{KEY}=from-the-file"},
}

FIXTURES = """
import pytest

@pytest.fixture(scope="session")
def numbers():
    return [1, 2, 3]
"""

HEAD = f"""
import asyncio, datetime, json, multiprocessing, os, subprocess, sys, threading, time
from unittest import mock
import httpx, pydantic, pytest, respx
import app, config

KEY_AT_IMPORT = os.getenv("{KEY}")
"""

# Each is the body of a test that must end as it does without us. Some fail, on purpose.
BODIES = f"""
assert "{KEY}" not in os.environ

assert os.environ["{KEY}"] in ("test", "from-the-file")

assert KEY_AT_IMPORT is None

assert getattr(config, "KEY", "test") in ("test", "from-the-file")

assert not [name for name in os.environ if name.startswith("LITELLM")]

assert type(os.environ).__name__ == "_Environ"

os.getenv("{KEY}") or pytest.skip("no key")

assert app.ask("live") == "LIVE"

assert app.ask("live") == "not this"

with respx.mock:
    respx.post(app.URL).respond(500)
    app.ask("mocked")

with respx.mock:
    respx.get(app.URL).respond(200, text="ok")
    assert app.client.get(app.URL).text == "ok"

with mock.patch("time.sleep", autospec=True) as sleep:
    time.sleep(99)
sleep.assert_called_once_with(99)

before = os.times().elapsed
time.sleep(0.16 / 3)
assert os.times().elapsed - before > 0.03

with pytest.raises(TimeoutError):
    asyncio.run(asyncio.wait_for(asyncio.sleep(16 / 3), 0.02))

(tmp_path / "new").touch()
assert abs(time.time() - (tmp_path / "new").stat().st_mtime) < 600

assert abs(time.monotonic() - time.clock_gettime(time.CLOCK_MONOTONIC)) < 600

assert all(type(clock) is type(len) for clock in (time.time, time.monotonic, time.perf_counter))

subprocess.run(["sh", "-c", 'test -z "${KEY}$SSL_CERT_FILE$HTTPS_PROXY"'], check=True)

subprocess.run([sys.executable, "-c", "import config, app; app.ask('child')"], check=True)

with multiprocessing.get_context("fork").Pool(1) as pool:
    assert pool.map(app.ask, ["fork"]) == ["FORK"]

assert numbers == [1, 2, 3]

assert numbers == []

monkeypatch.setenv("{KEY}", "mine")
assert app.ask("own key") == "OWN KEY"

assert json.JSONDecoder.raw_decode.__code__.co_filename.endswith("decoder.py")
assert pydantic.BaseModel.__init__.__code__.co_filename.endswith("main.py")

assert sys.getprofile() is None and sys.gettrace() is None
""".strip().split("\n\n")

# It fails once and backs off for an hour, which replay skips.
SUITE = """
try:
    return ask(case.input)
except httpx.HTTPError:
    time.sleep(float(os.environ.get("PAUSE", 3600)))
    return ask(case.input)
"""


def write_tests(project, name, bodies):
    tests = [
        f"def test_{number}(numbers, tmp_path, monkeypatch):\n    " + BODIES[number].replace("\n", "\n    ")
        for number in bodies
    ]
    project.write(name, "\n".join([HEAD, *tests]))


def outcomes(project, *arguments):
    """By test, how it ended and with which kind of error."""
    project.pytest("--junitxml=outcomes.xml", *arguments, code=None)
    ended = {}
    for test in ElementTree.parse(project.root / "outcomes.xml").iter("testcase"):
        why = [(each.tag, each.get("message").split()[0]) for each in test]
        ended[test.get("name")] = why
    return ended


@pytest.mark.parametrize("source", SOURCES)
def test_unmarked_tests_end_as_they_do_without_the_plugin(project, source):
    def answer(heard):
        is_first_try = heard.prompt == "a" and len(project.provider.heard) == 1
        return failure(503) if is_first_try else heard.prompt.upper()

    project.provider.answer = answer
    project.cases("a")
    for name, text in ({"config.py": "", "tests/conftest.py": FIXTURES} | SOURCES[source]).items():
        project.write(name, text)
    project.suite(SUITE, top="import config", head="def demo(case, numbers)")
    project.env["PAUSE"] = "0"
    project.prepare()
    del project.env["PAUSE"]

    # The seed decides which tests run before the suite and which after it, and in which order.
    draw = random.Random(source)
    order = draw.sample(range(len(BODIES)), len(BODIES))
    cut = draw.randrange(1, len(order))
    write_tests(project, "tests/test_before.py", order[:cut])
    write_tests(project, "tests/test_later.py", order[cut:])

    project.env["PYTHONPATH"] += f":{project.root}"
    without = outcomes(project, "-p", "no:harness", "--ignore=tests/test_demo.py")
    beside = outcomes(project, *draw.choice([[], ["-n1"]]))
    assert beside.pop("demo[a]") == []
    assert beside == without
    assert len(without) == len(BODIES)
    assert 3 < sum(map(bool, without.values())) < len(BODIES) - 3


def test_an_unmarked_test_that_sent_the_apps_placeholder_fails_and_is_told_so(project):
    project.write("keyed.py", f"import os\n{READ}")
    project.suite(top="import keyed")
    project.prepare()
    project.write(
        "tests/test_live.py",
        """
        import app, keyed

        def test_live():
            app.client.post(app.URL, headers={"authorization": keyed.KEY}).raise_for_status()
        """,
    )
    project.provider.answer = lambda heard: failure(401)
    assert f"harness: {KEY} is not set" in project.pytest(code=1).stdout
