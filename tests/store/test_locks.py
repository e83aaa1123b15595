import threading

import pytest

from harness.settings import Project
from harness.store.locks import Locks


@pytest.fixture(params=[True, False], ids=["with workers", "alone"])
def locks(tmp_path, request):
    locks = Locks(Project.at(tmp_path))
    locks.has_workers = request.param
    return locks


def test_a_lock_has_one_holder_until_any_thread_closes_it(locks):
    held = locks.try_hold("a")
    assert locks.try_hold("a") is None
    (thread := threading.Thread(target=held.close)).start()
    thread.join()
    with locks.hold("a"), locks.hold("b"):
        assert locks.try_hold("b") is None


def test_threads_take_turns(locks, tmp_path):
    (count := tmp_path / "count").write_text("0")

    def add():
        for _ in range(25):
            with locks.hold("count"):
                count.write_text(str(int(count.read_text()) + 1))

    threads = [threading.Thread(target=add) for _ in range(4)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert count.read_text() == "100"


def test_a_lock_that_another_worker_had_can_be_taken_once_it_is_free(tmp_path):
    one, other = (Locks(Project.at(tmp_path)) for _ in range(2))
    with one.hold("a"):
        assert other.try_hold("a") is None
    with other.hold("a"):
        assert one.try_hold("a") is None
