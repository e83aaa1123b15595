"""Replay skips the waits that follow its replies, and no others. An hour that was really slept would hang."""

import asyncio
import contextlib
import itertools
import math
import pickle
import signal
import socket
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime

import anyio
import httpx
import psutil
import pytest
import time_machine

from harness.capture import clock, idle, live, own_servers, waits
from tests.support.in_process import hooks_in_place, running
from tests.support.project import wait_until
from tests.support.provider import events, failure, stream

HOUR = 3600
LATENCY = 1000


class App:
    """Its provider takes `LATENCY` for each reply. While it records, time passes on the app's clock alone."""

    def __init__(self, root, provider, monkeypatch):
        self.root, self.provider, self._monkeypatch = root, provider, monkeypatch
        self.url = f"{provider.url}/v1/chat/completions"
        self.reply = "Not yet."
        self.client = httpx.Client(verify=False, timeout=None)
        provider.answer = self._answer

    def _answer(self, heard):
        clock.advance(LATENCY)
        return self.reply

    def ask(self, text="Done?"):
        self.client.post(self.url, json=self._payload(text)).raise_for_status()

    async def ask_async(self, text="Done?"):
        async with httpx.AsyncClient(verify=False, timeout=None) as client:
            (await client.post(self.url, json=self._payload(text))).raise_for_status()

    def _payload(self, text):
        return {"model": "gpt-4o-mini", "messages": [{"role": "user", "content": text}]}

    def record(self, function):
        sleep, async_sleep = waits.real_sleep, waits.real_async_sleep

        def left(seconds):
            return 0 if seconds >= 60 and clock.advance(seconds) else seconds

        with self._monkeypatch.context() as patch:
            patch.setattr(live, "elapsed", clock.app_elapsed)
            patch.setattr(waits, "real_sleep", lambda seconds: sleep(left(seconds)))
            patch.setattr(waits, "real_async_sleep", lambda seconds, result=None: async_sleep(left(seconds)))
            return self._run(function, is_live=True)

    def replay(self, function):
        wait_until(lambda: idle.of_other_threads([]) == math.inf)  # the provider's are done
        return self._run(function, is_live=False)

    def _run(self, function, is_live):
        with running(self.root, live=is_live) as run:
            [sample] = run.samples(lambda case: function())
        assert (run.ledger.problems, run.ledger.repeats) == ([], 0)
        self.calls = run.ledger.calls
        if sample.app.error:
            raise sample.app.error
        return sample.app.result


@pytest.fixture(autouse=True)
def without_what_other_tests_left(monkeypatch):
    threads = set(threading.enumerate()) - {threading.main_thread()}
    of_thread, family = idle._of_thread, own_servers._family
    processes = family(psutil.Process())
    monkeypatch.setattr(
        idle, "_of_thread", lambda t, *rest: math.inf if t in threads else of_thread(t, *rest)
    )
    monkeypatch.setattr(own_servers, "_family", lambda top: family(top) - processes)


@pytest.fixture
def app(tmp_path, provider, monkeypatch):
    return App(tmp_path, provider, monkeypatch)


@pytest.fixture
def recorded(app):
    """An app with one reply to replay."""
    app.record(app.ask)
    return app


def skipped():
    return clock.app_elapsed() - clock.elapsed()


CLOCKS = {
    "time": lambda: time.time(),
    "monotonic": lambda: time.monotonic(),
    "perf_counter_ns": lambda: time.perf_counter_ns() / 1e9,
    "datetime": lambda: datetime.now(UTC).timestamp(),
}


@pytest.mark.parametrize("now", CLOCKS.values(), ids=CLOCKS)
def test_a_poll_that_ended_by_its_deadline_makes_as_many_attempts(app, now):
    def poll():
        deadline = now() + 4.5 * HOUR
        while now() < deadline:
            app.ask()
            time.sleep(HOUR)

    for run in (app.record, app.replay):
        run(poll)
        assert app.calls == 4


def test_a_case_that_neither_sleeps_nor_retries_keeps_the_true_time(app):
    def work():
        before = time.time(), time.monotonic()
        app.ask("One?")
        app.ask("Two?")
        return max(time.time() - before[0], time.monotonic() - before[1])

    app.record(work)
    assert app.replay(work) < LATENCY / 2


def test_a_loop_with_no_sleep_ends_by_the_latency_of_its_calls(app):
    def work():
        deadline = time.monotonic() + 2.5 * LATENCY
        while time.monotonic() < deadline:
            app.ask()

    for run in (app.record, app.replay):
        run(work)
        assert app.calls == 3


def test_each_attempt_takes_only_its_own_latency(app):
    def timed():
        before = time.monotonic()
        app.ask()
        return round((time.monotonic() - before) / LATENCY)

    def twice():
        return [timed(), timed()]

    assert app.record(twice) == app.replay(twice) == [1, 1]


def test_a_loop_that_rewords_after_a_failure_keeps_its_count(app):
    def work():
        deadline = time.monotonic() + 2.5 * LATENCY
        for attempt in itertools.takewhile(lambda _: time.monotonic() < deadline, itertools.count()):
            with contextlib.suppress(httpx.HTTPError):
                app.ask(f"Attempt {attempt}")

    app.reply = failure(400)
    for run in (app.record, app.replay):
        run(work)
        assert app.calls == 3


def test_recording_again_sends_no_further_attempt(app):
    def poll():
        deadline = time.time() + 2 * HOUR + 1.5 * LATENCY
        while time.time() < deadline:
            app.ask()
            time.sleep(HOUR)

    app.record(poll)
    app.record(poll)
    assert len(app.provider.heard) == app.calls == 2


def test_the_work_of_recording_is_not_on_the_apps_clock(tmp_path, monkeypatch):
    with running(tmp_path, live=True) as run:
        time.sleep(0.001)
        before, real = skipped(), clock.elapsed()
        with waits.unseen(run.context):
            monkeypatch.setattr(clock, "elapsed", lambda: real + 5)
        monkeypatch.undo()
        assert before - skipped() == pytest.approx(5, abs=1)


def with_tenacity(function):
    tenacity = pytest.importorskip("tenacity")
    wait = tenacity.wait_exponential(multiplier=HOUR)
    return tenacity.retry(stop=tenacity.stop_after_delay(3 * HOUR + 2.5 * LATENCY), wait=wait, reraise=True)(
        function
    )


def with_backoff(function):
    backoff = pytest.importorskip("backoff")
    options = {"interval": HOUR, "jitter": None, "max_time": 2 * HOUR + LATENCY}
    return backoff.on_exception(backoff.constant, httpx.HTTPError, **options)(function)


@pytest.mark.parametrize("retrying", [with_tenacity, with_backoff])
@pytest.mark.parametrize("way", ["ask", "ask_async"])
def test_a_retry_library_gives_up_where_it_did(app, retrying, way):
    app.reply = failure(503)
    for run in (app.record, app.replay):
        with pytest.raises(httpx.HTTPStatusError):
            run(retrying(getattr(app, way)))
        assert app.calls == 3


def test_urllib3_waits_for_no_retry_after(app):
    urllib3 = pytest.importorskip("urllib3")
    app.reply = failure(429)
    app.reply.headers = {"retry-after": str(HOUR)}

    def get():
        before = time.monotonic()
        urllib3.request("GET", app.url, retries=urllib3.Retry(2, raise_on_status=False), timeout=None)
        return (time.monotonic() - before) // LATENCY

    assert app.record(get) == app.replay(get) == (2 * HOUR + 3 * LATENCY) // LATENCY


@pytest.mark.parametrize("module", [asyncio, anyio])
def test_an_async_sleep_moves_the_loops_clock(recorded, module):
    async def work():
        before = (loop := asyncio.get_running_loop()).time()
        await recorded.ask_async()
        await module.sleep(HOUR)
        return loop.time() - before

    assert recorded.replay(work) == pytest.approx(HOUR, abs=60)


@pytest.mark.parametrize(("timeout", "outcome"), [(HOUR, "late"), (HOUR + 2 * LATENCY, "slept")])
def test_a_timeout_fires_only_if_it_is_due(recorded, timeout, outcome):
    async def work():
        await recorded.ask_async()
        return await asyncio.sleep(HOUR, "slept")

    async def limited():
        with contextlib.suppress(TimeoutError):
            return await asyncio.wait_for(work(), timeout)
        return "late"

    assert recorded.replay(limited) == outcome


def test_the_latencies_of_concurrent_calls_do_not_add_up(app):
    app.record(lambda: [app.ask(text) for text in "abcd"])

    async def work():
        return len(await asyncio.wait_for(asyncio.gather(*map(app.ask_async, "abcd")), 1.5 * LATENCY))

    assert app.replay(work) == 4


def test_a_recorded_cancellation_is_not_waited_for(app):
    async def work(timeout):
        with contextlib.suppress(TimeoutError):
            await asyncio.wait_for(app.ask_async(), timeout)

    def answer(heard):
        clock.advance(HOUR)
        app.provider.closing.wait()
        return "Late."

    async def nudged():
        task = asyncio.create_task(work(HOUR))
        while not task.done():
            await asyncio.sleep(0.01)

    app.provider.answer = answer
    app.record(nudged)
    app.replay(lambda: work(HOUR))
    assert app.calls == 1


def test_tasks_wake_in_their_order(app):
    app.record(lambda: [app.ask(text) for text in "312"])
    woke = []

    async def work(hours):
        await app.ask_async(hours)
        await asyncio.sleep(int(hours) * HOUR)
        woke.append(hours)

    async def all_three():
        await asyncio.gather(*map(work, "312"))

    app.replay(all_three)
    assert woke == ["1", "2", "3"]


def test_threads_wake_in_their_order(app):
    app.record(lambda: [app.ask(text) for text in "312"])
    woke, together = [], threading.Barrier(3)

    def work(hours):
        together.wait()
        app.ask(hours)
        time.sleep(int(hours) * HOUR)
        woke.append(hours)

    def all_three():
        with ThreadPoolExecutor(3) as pool:
            list(pool.map(work, "312"))

    app.replay(all_three)
    assert woke == ["1", "2", "3"]


@pytest.mark.parametrize("way", ["tasks", "threads"])
def test_concurrent_polls_each_keep_their_own_count(app, way):
    def poll(text):
        deadline = time.monotonic() + 4.5 * HOUR
        while time.monotonic() < deadline:
            app.ask(text)
            time.sleep(HOUR)

    async def poll_async(text):
        deadline = time.monotonic() + 4.5 * HOUR
        while time.monotonic() < deadline:
            await app.ask_async(text)
            await asyncio.sleep(HOUR)

    async def tasks():
        await asyncio.gather(*map(poll_async, "abc"))

    def threads():
        with ThreadPoolExecutor(3) as pool:
            list(pool.map(poll, "abc"))

    app.record(lambda: list(map(poll, "abc")))
    app.replay(tasks if way == "tasks" else threads)
    assert app.calls == 12


def test_a_sleep_on_a_thread_lets_the_loops_timers_fire_first(recorded):
    order = []

    def work():
        recorded.ask()
        time.sleep(2 * HOUR)
        order.append("slept")

    async def both():
        asyncio.get_running_loop().call_later(HOUR, order.append, "timer")
        await asyncio.to_thread(work)

    recorded.replay(both)
    assert order == ["timer", "slept"]


@contextlib.contextmanager
def a_child():
    with subprocess.Popen([sys.executable, "-c", "input()"], stdin=subprocess.PIPE) as child:
        yield
        child.communicate(b"\n")


@contextlib.contextmanager
def a_timer():
    (timer := threading.Timer(HOUR, int)).start()
    yield
    timer.cancel()


@contextlib.contextmanager
def a_working_thread():
    def work():
        while not done:
            time.sleep(0.001)

    done = []
    threading.Thread(target=work).start()
    yield
    done.append(True)


@contextlib.contextmanager
def a_database():
    with (
        socket.create_server(("127.0.0.1", 0)) as server,
        socket.create_connection(server.getsockname()) as c,
    ):
        c.sendall(b"start the job")
        yield


@pytest.mark.parametrize("real", [a_child, a_timer, a_working_thread, a_database])
@pytest.mark.parametrize("way", ["sync", "async"])
def test_nothing_is_skipped_beside_something_real(recorded, real, way):
    async def work():
        with real():
            before = skipped()
            await recorded.ask_async()
            time.sleep(0.1) if way == "sync" else await asyncio.sleep(0.1)
            return skipped() - before

    assert recorded.replay(work) == pytest.approx(0, abs=0.05)


def test_an_alarm_is_not_overtaken(recorded):
    def ring(*_):
        raise TimeoutError

    def work():
        recorded.ask()
        signal.setitimer(signal.ITIMER_REAL, 0.2)
        time.sleep(HOUR)

    handler = signal.signal(signal.SIGALRM, ring)
    try:
        with pytest.raises(TimeoutError):
            recorded.replay(work)
    finally:
        signal.signal(signal.SIGALRM, handler)


def test_a_child_that_has_ended_stops_no_skip(recorded):
    def work():
        subprocess.run([sys.executable, "-c", ""], check=True)
        recorded.ask()
        before = time.monotonic()
        time.sleep(HOUR)
        return time.monotonic() - before

    assert recorded.replay(work) >= HOUR


@pytest.mark.parametrize("way", ["sync", "tasks"])
def test_a_wait_for_something_unseen_does_not_spin(recorded, way):
    async def work():
        await recorded.ask_async()
        before = skipped()
        for _ in range(10):
            time.sleep(0.02) if way == "sync" else await asyncio.create_task(asyncio.sleep(0.02))
        return skipped() - before

    assert recorded.replay(work) < 0.05


def test_a_streams_latency_is_not_charged_to_a_later_deadline(app):
    def work():
        app.ask()
        app.ask()
        before = time.monotonic()
        time.sleep(HOUR)
        return time.monotonic() - before

    app.reply = stream(events("Done."))
    app.record(lambda: [app.ask(), app.ask()])
    assert app.replay(work) == pytest.approx(HOUR, abs=60)


def test_no_sleep_is_skipped_while_recording(app):
    def work():
        app.ask()
        before = skipped()
        time.sleep(0.1)
        return skipped() - before

    assert app.record(work) == pytest.approx(0, abs=0.05)


def test_a_task_that_is_left_behind_gets_no_further(recorded):
    async def poll():
        while True:
            await recorded.ask_async()
            await asyncio.sleep(HOUR)

    async def work():
        recorded.task = asyncio.create_task(poll())

    recorded.replay(work)
    assert recorded.calls == 1


def test_a_tests_own_sleep_hears_the_whole_wait(recorded, monkeypatch):
    slept = []
    monkeypatch.setattr(time, "sleep", lambda seconds: slept.append(seconds) if seconds > 1 else None)
    recorded.replay(lambda: sleep_and_tell_the_hour(recorded))
    assert slept == [HOUR]


def sleep_and_tell_the_hour(app):
    app.ask()
    time.sleep(HOUR)
    return datetime.now(UTC).hour


@pytest.mark.parametrize(("tick", "hour"), [(True, 1), (False, 0)])
def test_a_tests_own_travel_moves_if_it_ticks(recorded, tick, hour):
    with time_machine.travel(datetime(2020, 1, 2, tzinfo=UTC), tick=tick):
        assert recorded.replay(lambda: sleep_and_tell_the_hour(recorded)) == hour


def test_a_frozen_clock_stays_frozen(recorded):
    freezegun = pytest.importorskip("freezegun")

    def work():
        with freezegun.freeze_time("2020-01-02"):
            hour = sleep_and_tell_the_hour(recorded)
        return hour, clock.is_ours()

    assert recorded.replay(work) == (0, True)


def test_the_next_case_goes_on_from_the_same_time(recorded):
    with hooks_in_place(recorded.root) as run:
        with run.case():
            sleep_and_tell_the_hour(recorded)
            left_at = time.time(), time.monotonic()
        with run.case("b"):
            assert time.time() >= left_at[0] and time.monotonic() >= left_at[1]


def test_between_cases_the_date_is_true(recorded):
    with hooks_in_place(recorded.root) as run:
        with run.case():
            sleep_and_tell_the_hour(recorded)
        assert time.time() == pytest.approx(clock.real_time(), abs=60)


def test_a_rate_limiter_does_not_wait_between_cases_for_what_they_skipped(recorded):
    with hooks_in_place(recorded.root) as run:
        with run.case():
            sleep_and_tell_the_hour(recorded)
            next_turn = time.time()
        time.sleep(round(next_turn - time.time()) + 1.00001)
        assert time.time() >= next_turn


def test_a_plain_sleep_between_cases_is_left_alone(recorded):
    with hooks_in_place(recorded.root) as run:
        with run.case():
            sleep_and_tell_the_hour(recorded)
        with pytest.raises(TimeoutError):
            asyncio.run(asyncio.wait_for(asyncio.sleep(HOUR), 0.01))


def test_the_stand_ins_pass_for_built_in_functions(tmp_path):
    with running(tmp_path):

        class Cache:
            timer, pause = time.monotonic, time.sleep

        Cache().pause(0)
        assert pickle.loads(pickle.dumps(Cache().timer)) is time.monotonic
