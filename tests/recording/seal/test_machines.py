"""The seal as another user, and with no network."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

HERE = Path(__file__).parent
# Each of these once: HTTP, HTTPS, both ways to divert, a database, native code, and what stands outside.
CORE = "(plain_http or https or forbids) and curl or holds_the_gil or local_database or grpc_in or outside"
# It may read the checkout and Python wherever they are, and has no other privilege.
NOBODY = [
    *("setpriv", "--reuid=65534", "--regid=65534", "--clear-groups"),
    *("--inh-caps=+dac_read_search", "--ambient-caps=+dac_read_search"),
]
OFFLINE = [
    "unshare",
    "-rn",
    "sh",
    "-c",
    'ip link set lo up && ip addr add 192.0.2.1 dev lo && exec "$@"',
    "-",
]


def passes(prefix, *arguments):
    if not shutil.which(prefix[0]) or subprocess.run([*prefix, "true"], capture_output=True).returncode:
        pytest.skip(f"{prefix[0]} does not work here")
    command = [*prefix, sys.executable, "-B", "-m", "pytest", "-q", "-p", "no:cacheprovider", *arguments]
    env = {"PATH": os.environ["PATH"], "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"}
    done = subprocess.run(command, env=env, capture_output=True, text=True, timeout=240)
    assert done.returncode == 0, done.stdout + done.stderr
    assert " passed" in done.stdout


def test_as_root_if_we_are_not_and_else_as_another_user():
    other = ["unshare", "-r"] if os.geteuid() else NOBODY
    passes(other, HERE / "test_recording.py", HERE / "test_letting_through.py", "-k", CORE)


def test_with_no_network_but_loopback():
    passes(OFFLINE, HERE / "offline_checks.py")
