"""An app's own retry loop costs no waiting in any run that replays."""

from tests.support.provider import failure

RETRYING = """
from time import sleep

PAUSE = float(os.environ.get("PAUSE", 3600))

def back_off():
    sleep(PAUSE)

def answer(text):
    for _ in range(5):
        try:
            return json.loads(ask(text))
        except (httpx.HTTPError, ValueError):
            back_off()

@pytest.mark.replay
def test_marked():
    assert answer("marked") == 1
"""


def test_check_the_proof_faults_and_marked_tests_skip_the_sleeps(project):
    def answer(heard):
        tries = sum(earlier.body == heard.body for earlier in project.provider.heard)
        return {1: failure(429), 2: "No JSON."}.get(tries, "1")

    project.provider.answer = answer
    project.suite("return answer(case.input)", top=RETRYING)
    project.record(env={"PAUSE": "0.01"})
    project.accept()
    assert project.check().cases["a"]["output"] == 1
    assert project.harness("faults", "--json").json["suites"][0]["faults"]["server_error"]["handled"]
    assert "3 passed" in project.pytest("-n1").stdout


def test_a_lease_that_expires_during_a_sleep_has_expired_in_replay_too(project):
    body = """
    database = sqlite3.connect(":memory:")
    [[until]] = database.execute("select julianday('now') + 0.2 / 86400")
    ask(case.input)
    time.sleep(0.3)
    [[is_over]] = database.execute("select julianday('now') > ?", [until])
    return "expired" if is_over else "held"
    """
    project.cases("a")
    project.suite(body, top="import sqlite3")
    project.prepare()
    assert project.check().cases["a"]["output"] == "expired"


def test_a_loop_with_a_deadline_is_told_of_the_setting_that_mends_it(project):
    body = """
    deadline = time.monotonic() + 3
    while time.monotonic() < deadline:
        ask(case.input)
        time.sleep(2)
    """
    project.cases("a")
    project.suite(body)
    assert "skip_sleeps = false" in project.record(code=3).stdout
    project.settings("skip_sleeps = false")
    project.record()


def test_that_another_case_asks_twice_does_not_skip_this_ones_sleep(project):
    project.cases("lease", "votes")
    body = """
        answer = ask("q")
        if case.id == "votes":
            return ask("q")
        before = time.monotonic()
        time.sleep(0.3)
        return time.monotonic() - before > 0.25
    """
    project.suite(body)
    project.record()  # the proof would find False
