"""Run a command, and print its CPU seconds, wall seconds and peak megabytes on stderr.

It is a small process of its own, since a child's peak memory starts from its parent's.
"""

import contextlib
import ctypes
import os
import subprocess
import sys
import time

_PR_SET_CHILD_SUBREAPER = 36

if sys.platform == "linux":  # so that the seal's supervisor, which outlives pytest, is counted too
    ctypes.CDLL(None).prctl(_PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)
started = time.perf_counter()
process = subprocess.Popen(sys.argv[1:], stdin=subprocess.DEVNULL, stderr=subprocess.STDOUT)
_, status, usage = os.wait4(process.pid, 0)
wall, usages = time.perf_counter() - started, [usage]
with contextlib.suppress(ChildProcessError):
    while True:
        usages.append(os.wait4(-1, 0)[2])
megabytes = usage.ru_maxrss / (2**20 if sys.platform == "darwin" else 2**10)
print(sum(each.ru_utime + each.ru_stime for each in usages), wall, megabytes, file=sys.stderr)
sys.exit(os.waitstatus_to_exitcode(status))
