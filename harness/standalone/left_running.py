"""Warns of the work that outlasts a block or a program. Nothing watches what it sends afterwards."""

import asyncio
import os
import re
from collections.abc import Iterator

from harness.host.off_loop import current_task
from harness.recording.recorder import Recorder
from harness.recording.scope import Scope
from harness.recording.traffic.own_servers import RUN_VARIABLE, family_of, unreadable_process
from harness.report import display

_PYTHONS_HELPERS = re.compile(r"multiprocessing\.(resource_tracker|forkserver)")
_named_processes: set[object] = set()  # so that no later block is blamed for one


class LeftRunning:
    """Made when a scope opens, and asked just before it ends."""

    def __init__(self, recorder: Recorder) -> None:
        self._recorder = recorder
        self._tasks_before = _tasks()

    def warnings(self, scope: Scope) -> Iterator[str]:
        """Yield a sentence for each kind of work that has not ended."""
        if any(call.begun for call in scope.in_flight):
            yield "A reply was not read to its end, so only a part is recorded. Read it in the block."
        threads = self._recorder.threads.given_up()
        if threads:
            yield f"What these threads send from now on is live: {display.listed(threads)}. Join them first."
        tasks = sorted(task.get_name() for task in _tasks() - self._tasks_before)
        if tasks:
            yield f"What these tasks send from now on is live: {display.listed(tasks)}. Await them first."
        programs = self._programs()
        if programs:
            yield (
                f"Still running: {display.listed(programs)}. Their calls from now on are not replayed "
                "or checked, so wait for them."
            )

    def _programs(self) -> list[str]:
        """Return the names of the processes that the scope has started, and of their children."""
        if not self._recorder.traffic.own_servers.spawns:
            return []
        import psutil

        names = set()
        for process in family_of(psutil.Process()) - _named_processes:
            with unreadable_process():
                is_marked = process.environ().get(RUN_VARIABLE) == str(os.getpid())
                is_pythons_helper = _PYTHONS_HELPERS.search(" ".join(process.cmdline()))
                if is_marked and not is_pythons_helper and process.pid != os.getpid():
                    names.add(process.name())
                    _named_processes.add(process)
        return sorted(names)


def _tasks() -> set[asyncio.Task[object]]:
    task = current_task()
    if task is None:
        return set()
    # An SDK's client closes itself in a task when it is dropped, which nobody can await.
    tasks = asyncio.all_tasks(task.get_loop())
    return {each for each in tasks if getattr(each.get_coro(), "__name__", "") != "aclose"}
