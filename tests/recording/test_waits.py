"""Replay skips a back-off and a poll's pause, and no other sleep. No clock moves."""

import asyncio
import contextlib
import pickle
import threading
import time
from datetime import UTC, datetime

import anyio
import httpx
import pytest

from harness.recording import ledger
from harness.recording.control import sleeps
from tests.support.in_process import hooks_in_place, running
from tests.support.made_up import opaque
from tests.support.provider import Reply, events, failure, stream

HOUR = 3600


class App:
    """Nothing really sleeps here: `slept` has each long sleep that was passed on to Python's own."""

    def __init__(self, root, provider, monkeypatch):
        self.root, self.provider, self._monkeypatch = root, provider, monkeypatch
        self.url = f"{provider.url}/v1/chat/completions"
        self.client = httpx.Client(verify=False)
        self.slept = []
        self.reply_with("Not yet.")

    def reply_with(self, *replies):
        """The last one is given again and again."""
        left = list(replies)
        self.provider.answer = lambda heard: left.pop(0) if len(left) > 1 else left[0]

    def ask(self, text="Done?"):
        self.client.post(self.url, json=self._payload(text)).raise_for_status()

    async def ask_async(self, text="Done?"):
        async with httpx.AsyncClient(verify=False) as client:
            (await client.post(self.url, json=self._payload(text))).raise_for_status()

    def _payload(self, text):
        return {"model": "gpt-4o-mini", "messages": [{"role": "user", "content": text}]}

    @contextlib.contextmanager
    def noting_sleeps(self):
        sleep, async_sleep = sleeps._real_sleep, sleeps._real_async_sleep

        def shortened(seconds):
            if seconds < 60:
                return seconds
            self.slept.append(seconds)
            return 0

        self.slept = []
        with self._monkeypatch.context() as patch:
            patch.setattr(sleeps, "_real_sleep", lambda seconds: sleep(shortened(seconds)))
            patch.setattr(
                sleeps, "_real_async_sleep", lambda delay, result: async_sleep(shortened(delay), result)
            )
            yield

    def run(self, function, *, live):
        with running(self.root, live=live) as run, self.noting_sleeps():
            [sample] = run.samples(lambda case: function())
        assert (run.ledger.problems, run.ledger.repeats) == ([], 0)
        if sample.app.error:
            raise sample.app.error
        return sample.app.result

    def sleeps_of(self, function):
        """Return the sleeps that were real while it was recorded, and those that were in replay."""
        self.run(function, live=True)
        live = self.slept
        self.run(function, live=False)
        return live, self.slept


@pytest.fixture
def app(tmp_path, provider, monkeypatch):
    return App(tmp_path, provider, monkeypatch)


def polling(app):
    for hours in (1, 2, 3):
        app.ask()
        time.sleep(hours * HOUR)


def test_a_poll_waits_only_after_its_last_take(app):
    assert app.sleeps_of(lambda: polling(app)) == ([HOUR, 2 * HOUR, 3 * HOUR], [3 * HOUR])


def test_the_setting_has_replay_wait(app):
    (app.root / "pyproject.toml").write_text("[tool.harness]\nskip_sleeps = false\n")
    live, replayed = app.sleeps_of(lambda: polling(app))
    assert replayed == live == [HOUR, 2 * HOUR, 3 * HOUR]


def test_no_clock_moves(app):
    def clocks():
        return time.time(), time.monotonic(), time.perf_counter(), datetime.now(UTC).timestamp()

    def work():
        before = clocks()
        polling(app)
        return max(now - then for now, then in zip(clocks(), before, strict=True))

    monotonic = time.monotonic
    app.run(work, live=True)
    assert app.run(work, live=False) < HOUR / 2
    assert app.run(lambda: time.monotonic is monotonic, live=False)


@pytest.mark.parametrize(
    ("reply", "replayed"),
    [
        (Reply({"lease": "granted"}), [HOUR]),
        (Reply({}, 201), [HOUR]),
        (Reply({}, 404), [HOUR]),  # a tool's 404 is data
        (Reply({}, 429), []),
        (Reply({}, 503), []),
        (Reply(cut=True), []),
    ],
)
def test_a_sleep_after_one_reply_is_skipped_only_if_that_failed(app, reply, replayed):
    def work():
        with contextlib.suppress(httpx.TransportError):
            app.client.post(f"{app.provider.url}/lease")
        time.sleep(HOUR)

    app.reply_with(reply)
    assert app.sleeps_of(work) == ([HOUR], replayed)


@pytest.mark.parametrize(
    ("last", "replayed"),
    [(events()[0], [HOUR]), (b'data: {"error": {"message": "Overloaded."}}\n\n', [])],
    ids=["healthy", "failed"],
)
def test_a_stream_that_the_app_closed_is_decoded_only_for_a_sleep(app, monkeypatch, last, replayed):
    def work():
        with app.client.stream("POST", app.url, json={"model": "gpt-4o-mini", "messages": []}) as reply:
            for line in reply.iter_lines():
                if line == last.decode().strip():
                    break
        decoded_early = len(decoded)
        time.sleep(HOUR)
        return decoded_early

    app.reply_with(stream([*events(*["A long answer. "] * 50)[:50], last]))
    decoded, decode = [], ledger.decode
    monkeypatch.setattr(ledger, "decode", lambda *call: decoded.append(call) or decode(*call))
    app.run(work, live=True)
    decoded.clear()
    assert app.run(work, live=False) == 0
    assert app.slept == replayed


def test_a_healthy_reply_takes_the_skip_of_a_failure_away(app):
    def work():
        with contextlib.suppress(httpx.HTTPError):
            app.ask("One?")
        app.ask("Two?")
        time.sleep(HOUR)

    app.reply_with(failure(503), "Yes.")
    assert app.sleeps_of(work) == ([HOUR], [HOUR])


def test_a_reply_gives_one_skip(app):
    def work():
        with contextlib.suppress(httpx.HTTPError):
            app.ask()
        for hours in (1, 2, 3):
            time.sleep(hours * HOUR)

    app.reply_with(failure(503))
    assert app.sleeps_of(work)[1] == [2 * HOUR, 3 * HOUR]


def test_another_threads_failure_skips_nothing(app):
    def work():
        with contextlib.suppress(httpx.HTTPError):
            app.ask()
        (thread := threading.Thread(target=time.sleep, args=[HOUR])).start()
        thread.join()

    app.reply_with(failure(503))
    assert app.sleeps_of(work) == ([HOUR], [HOUR])


@pytest.mark.parametrize("module", [asyncio, anyio])
def test_each_task_has_its_own_last_reply(app, module):
    async def ask_and_sleep(text, seconds):
        with contextlib.suppress(httpx.HTTPError):
            await app.ask_async(text)
        await module.sleep(seconds)

    async def work():
        await asyncio.gather(ask_and_sleep("bad", HOUR), ask_and_sleep("good", 2 * HOUR))

    app.provider.answer = lambda heard: failure(503) if heard.prompt == "bad" else "Yes."
    assert app.sleeps_of(work)[1] == [2 * HOUR]


def with_tenacity(function):
    tenacity = pytest.importorskip("tenacity")
    return tenacity.retry(stop=tenacity.stop_after_attempt(5), wait=tenacity.wait_fixed(HOUR))(function)


def with_backoff(function):
    backoff = pytest.importorskip("backoff")
    options = {"interval": HOUR, "jitter": None, "max_tries": 5}
    return backoff.on_exception(backoff.constant, httpx.HTTPError, **options)(function)


@pytest.mark.parametrize("retrying", [with_tenacity, with_backoff])
@pytest.mark.parametrize("way", ["ask", "ask_async"])
def test_a_retry_library_does_not_back_off(app, retrying, way):
    app.reply_with(failure(503), failure(429), "Yes.")
    assert app.sleeps_of(retrying(getattr(app, way))) == ([HOUR, HOUR], [])


def test_urllib3_waits_for_no_retry_after(app):
    urllib3 = pytest.importorskip("urllib3")
    app.reply_with(Reply({}, 429, {"retry-after": str(HOUR)}), Reply({}))
    assert app.sleeps_of(lambda: urllib3.request("GET", app.url, retries=2).status) == ([HOUR], [])


def test_a_tests_own_sleep_hears_the_whole_wait(app, monkeypatch):
    slept = []
    monkeypatch.setattr(time, "sleep", lambda seconds: slept.append(seconds) if seconds > 1 else None)
    app.sleeps_of(lambda: polling(app))
    assert slept == [HOUR, 2 * HOUR, 3 * HOUR] * 2


def test_a_sleep_after_a_case_is_whole_and_the_date_is_true(app, tmp_path):
    def age_of_a_new_file(name):
        (tmp_path / name).write_text("")
        return time.time() - (tmp_path / name).stat().st_mtime

    skew = age_of_a_new_file("before")  # the file system may have a clock of its own
    app.run(lambda: polling(app), live=True)
    with hooks_in_place(app.root) as run, app.noting_sleeps():
        with run.case():
            app.ask()
            time.sleep(HOUR)
            app.ask()
        time.sleep(HOUR / 7)
        with run.case("b"):
            assert age_of_a_new_file("after") - skew < HOUR / 2
    assert app.slept == [HOUR / 7]


def test_the_stand_in_passes_for_a_built_in_function(tmp_path):
    with running(tmp_path):

        class Cache:
            pause = time.sleep

        Cache().pause(0)
        assert pickle.loads(pickle.dumps(Cache().pause)) is time.sleep


def test_a_sleep_between_two_logins_is_real(app, provider, monkeypatch):
    provider.answer = lambda heard: Reply({"access_token": opaque(f"token {len(provider.heard)}")})
    for name in ("GUEST_SECRET", "ADMIN_SECRET"):
        monkeypatch.setenv(name, opaque(name))

    def log_in_twice():
        for name in ("GUEST_SECRET", "ADMIN_SECRET"):
            headers, grant = {"authorization": f"Bearer {opaque(name)}"}, {"grant_type": "client_credentials"}
            httpx.post(f"{provider.url}/oauth/token", data=grant, headers=headers, verify=False)
            time.sleep(HOUR)

    assert app.sleeps_of(log_in_twice) == ([HOUR, HOUR], [HOUR, HOUR])
