"""`harness.replay` in a real IPython kernel."""

import contextlib

from jupyter_client import KernelManager

SET_UP = """
import harness, openai
from app import ask, payload
"""
AWAITS = """
async with harness.replay("notebook", record=RECORD) as run:
    client = openai.AsyncOpenAI()
    reply = await client.chat.completions.create(**payload("first"))
print(reply.choices[0].message.content, len(run.calls))
"""
REUSES_THE_CLIENT = """
with harness.replay("notebook", record=RECORD) as run:
    await client.chat.completions.create(**payload("second cell"))
    ask("third")
print([call.text for call in run.calls])
"""


@contextlib.contextmanager
def kernel(project, env):
    """Give a function that runs a cell, and returns what it printed or raised."""
    scratch = project.root.parent
    manager = KernelManager(ip="127.0.0.1", connection_file=str(scratch / "kernel.json"))
    manager.start_kernel(cwd=project.root, env=project.env | env | {"IPYTHONDIR": str(scratch / "ipython")})
    client = manager.blocking_client()

    def run(cell):
        said = []

        def hear(message):
            if message["msg_type"] == "stream" and message["content"]["name"] == "stdout":
                said.append(message["content"]["text"])

        reply = client.execute_interactive(cell, output_hook=hear, timeout=120, stop_on_error=False)[
            "content"
        ]
        return "".join(said) if reply["status"] == "ok" else f"{reply['ename']}: {reply['evalue']}"

    try:
        client.start_channels()
        client.wait_for_ready(120)
        yield run
    finally:
        client.stop_channels()
        manager.shutdown_kernel(now=True)


def test_cells_are_recorded_in_one_kernel_and_replayed_in_another_with_no_key(project):
    with kernel(project, project.keys) as run:
        assert run(f"{SET_UP}RECORD = True") == ""
        assert run(AWAITS) == "FIRST 1\n"
        assert run(REUSES_THE_CLIENT) == "['SECOND CELL', 'THIRD']\n"
    with kernel(project, {}) as run:
        assert run(f"{SET_UP}RECORD = False") == ""
        assert run(AWAITS) == "FIRST 1\n"
        edited = run(REUSES_THE_CLIENT.replace("second cell", "edited cell"))
        assert edited.startswith("ReplayError: ") and "+ edited cell" in edited
        assert run(REUSES_THE_CLIENT) == "['SECOND CELL', 'THIRD']\n"
    assert len(project.provider.heard) == 3
