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
