"""An app's own retry loop costs no waiting in any run that replays."""

import re

from tests.support.provider import failure

RETRYING = """
from time import monotonic, sleep

PAUSE = float(os.environ.get("PAUSE", 3600))

def back_off():
    sleep(PAUSE)

def answer(text):
    started = monotonic()
    for attempt in range(5):
        try:
            return json.loads(ask(text)), monotonic() - started >= attempt * PAUSE
        except (httpx.HTTPError, ValueError):
            back_off()

@pytest.mark.replay
def test_marked():
    assert answer("marked") == (1, True)
"""


def test_check_the_proof_faults_and_marked_tests_skip_the_sleeps(project):
    def answer(heard):
        tries = sum(earlier.body == heard.body for earlier in project.provider.heard)
        return {1: failure(429), 2: "No JSON."}.get(tries, "1")

    project.provider.answer = answer
    project.suite("return answer(case.input)", top=RETRYING)
    project.record(env={"PAUSE": "0.01"})
    project.accept()
    assert project.check().cases["a"]["output"] == [1, True]
    assert project.harness("faults", "--json").json["suites"][0]["faults"]["server_error"]["handled"]
    assert (
        float(re.search(r"3 passed in ([\d.]+)s", project.pytest("-n1").stdout)[1]) < 3600
    )  # pytest's own clock


def test_an_app_that_goes_by_a_files_time_is_told_of_the_setting_that_mends_it(project):
    body = """
    def touched():
        (tmp_path / "mark").write_text("")
        return (tmp_path / "mark").stat().st_mtime
    ask(case.input)
    before = touched()
    time.sleep(3)
    return touched() - before > 2.5
    """
    project.cases("a")
    project.suite(body, head="def demo(case, tmp_path)")
    assert "skip_sleeps = false" in project.record(code=3).stdout
    project.settings("skip_sleeps = false")
    project.record()
