"""Looking at other threads must not stop the process."""

import subprocess
import sys

LOOKING = """
import gc, threading
from harness.capture.threads import top_frames

class Garbage:
    def __init__(self):
        self.cycle, self.local = self, threading.local()

def look():
    for _ in range(5000):
        Garbage()
        with top_frames():
            pass

gc.set_threshold(5)
for _ in range(4):
    threading.Thread(target=look).start()
"""


def test_a_collection_during_the_look_is_no_deadlock():
    assert subprocess.run([sys.executable, "-c", LOOKING], timeout=120).returncode == 0
