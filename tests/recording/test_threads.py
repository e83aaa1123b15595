"""Looking at other threads must not stop the process."""

import subprocess
import sys

LOOKING = """
import gc, threading
from harness.recording.control.threads import top_frames

class Garbage:
    def __init__(self):
        self.cycle, self.local = self, threading.local()

for allowed in range(1, 30):  # objects, until a collection
    done = threading.Event()
    for _ in range(30):
        threading.Thread(target=done.wait).start()
    gc.collect(0)
    Garbage()
    gc.set_threshold(gc.get_count()[0] + allowed)
    with top_frames():
        gc.set_threshold(10**6)
    done.set()
"""


def test_a_collection_during_the_look_is_no_deadlock():
    assert subprocess.run([sys.executable, "-c", LOOKING], timeout=120).returncode == 0
