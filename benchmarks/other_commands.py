"""What `run`, a `replay` block, `audit`, `import`, `report` and `check --base` cost, small and large."""

import shutil
import subprocess
import sys

from benchmarks import traces
from benchmarks.measuring import measured, medians, row
from benchmarks.traffic import REPLY
from tests.support.provider import Reply
from tests.support.traces import as_lines

_PYTHON_PROGRAM = """
import sys, httpx
from benchmarks.traffic import URL, payload

client = httpx.Client()
for number in range(int(sys.argv[1])):
    assert client.post(URL, json=payload(number)).json()["choices"]
"""
_NODE_PROGRAM = """
const system = { role: "system", content: "Answer briefly. ".repeat(120) };
for (let number = 0; number < Number(process.argv[2]); number++) {
  const user = { role: "user", content: `Ticket ${number} is still open. `.repeat(80) };
  const body = JSON.stringify({ model: "gpt-4o-mini", messages: [system, user] });
  const request = { method: "POST", headers: { "content-type": "application/json" }, body };
  const response = await fetch(`${process.env.BENCH_URL}/chat/completions`, request);
  if (!(await response.json()).choices) process.exit(1);
}
"""
_SCRIPT_WITH_BLOCKS = """
import contextlib, sys, httpx
from benchmarks.traffic import REPLY, URL, payload

mode, blocks, calls = sys.argv[1], int(sys.argv[2]), int(sys.argv[3])
client = httpx.Client()
if mode == "mock":
    client = httpx.Client(transport=httpx.MockTransport(lambda _: httpx.Response(200, content=REPLY)))
else:
    import harness

for block in range(blocks):
    with contextlib.nullcontext() if mode == "mock" else harness.replay("bench", record=mode == "record"):
        for number in range(block * calls, (block + 1) * calls):
            assert client.post(URL, json=payload(number)).json()["choices"]
"""
_VCR_TESTS = """
import openai, pytest
from benchmarks.traffic import payload

client = openai.OpenAI(api_key="no-key-here")

@pytest.mark.vcr
@pytest.mark.parametrize("number", range({tests}))
def test_it(number):
    for turn in range({calls}):
        request = payload({calls} * number + turn)
        request["messages"][0]["content"] += " Be kind."
        client.chat.completions.create(**request)
"""
_APP = """
import httpx
from benchmarks.traffic import URL, payload
from steps import module_0

client = httpx.Client()

def ask(number):
    if number < 0:
        return module_0.step_0(number)
    return client.post(URL, json=payload(number)).json()["choices"][0]["message"]["content"][:200]
"""
_STEP = """
def step_{step}(order):
    lines = [f"{{name}}: {{value}}" for name, value in order.items() if value and name != "id"]
    if len(lines) > {step}:
        return {{"step": {step}, "text": ", ".join(sorted(lines))}}
    return {following}(order)
"""
_STEPS_A_MODULE = 30
_SUITE = """
import harness
from app import ask

def is_short(case, output):
    return len(output) < case.expected

@harness.suite(cases="fixtures/{name}.jsonl", metrics=[is_short])
def {name}(case):
    return ask(case.input)
"""


def _answering(make):
    project = make()
    project.provider.answer = lambda _: Reply(REPLY)
    project.env["BENCH_URL"] = project.env["OPENAI_BASE_URL"]
    return project


def _cpu(project, *command, code=0):
    return lambda: measured(project, *command, code=code).cpu


def run_program(make):
    """The bare program calls the provider on loopback, whose own CPU is not counted."""
    project = _answering(make)
    project.write("program.py", _PYTHON_PROGRAM)
    project.write("program.mjs", _NODE_PROGRAM)
    programs = {"Python": [sys.executable, "program.py"], "Node": [shutil.which("node"), "program.mjs"]}
    for language, program in programs.items():
        if program[0] is None:
            continue
        measured(project, "harness", "run", language, "--record", "--", *program, "500")
        for calls in (3, 500):
            replayed = _cpu(project, "harness", "run", language, "--", *program, str(calls))
            costs = medians(3, replayed, _cpu(project, *program, str(calls)))
            yield row(f"`run` of a {language} program with {calls} calls, over the program alone", "", *costs)


def replay_block(make):
    project = _answering(make)
    project.write("script.py", _SCRIPT_WITH_BLOCKS)
    measured(project, "python", "script.py", "record", "1", "1000")
    shapes = {"a block of 3 calls": ("1", "3"), "a block of 1,000": ("1", "1000")}
    shapes["100 blocks of 3"] = ("100", "3")
    for words, shape in shapes.items():
        sides = (_cpu(project, "python", "script.py", mode, *shape) for mode in ("replay", "mock"))
        yield row(f"A script with {words}, over the script with a mock", "", *medians(3, *sides))


def _with_cassettes(make, tests, calls):
    project = _answering(make)
    project.turn_on("recording")
    project.write("test_it.py", _VCR_TESTS.format(tests=tests, calls=calls))
    project.pytest("--record-mode=once")
    return project


def _make_stale(project):
    project.edit("test_it.py", "Be kind.", "Be exact.")


def _own_run(project):
    return _cpu(project, "pytest", "-q", "-p", "no:harness")


def stale_audit(make):
    for tests in (5, 100):
        project = _with_cassettes(make, tests, calls=2)
        _make_stale(project)
        costs = medians(1, _cpu(project, "harness", "audit", code=1), _own_run(project))
        yield row(f"`audit` of {tests} vcrpy tests, all stale, over their own run", "", *costs)


def imports(make):
    def against_own_run(words, project):
        costs = medians(1, _cpu(project, "harness", "import"), _own_run(project))
        return row(f"`import` of {words}, over vcrpy's own run", "", *costs)

    for tests in (5, 100):
        yield against_own_run(f"{tests} vcrpy tests", _with_cassettes(make, tests, calls=2))
    project = _with_cassettes(make, 1, calls=150)
    _make_stale(project)
    yield against_own_run("one stale test with 150 calls", project)
    parse = "import json; [json.loads(line) for line in open('export.jsonl')]"
    for count in (10, 1000):
        project = make()
        project.write("export.jsonl", traces.otlp(count))
        importing = _cpu(project, "harness", "import", "export.jsonl", "--suite", "bench")
        costs = medians(1, importing, _cpu(project, "python", "-c", parse))
        yield row(f"`import` of {count:,} traces, over a script that only parses their JSON", "", *costs)


def _write_app(project, modules):
    """Write an app of so many modules. Each of its functions calls the next, so a suite uses them all."""
    project.write("app.py", _APP)
    for module in range(modules):
        following = (module + 1) % modules
        callees = [
            *(f"step_{step}" for step in range(1, _STEPS_A_MODULE)),
            f"steps.module_{following}.step_0",
        ]
        steps = (_STEP.format(step=step, following=callee) for step, callee in enumerate(callees))
        project.write(f"steps/module_{module}.py", f"import steps.module_{following}\n{''.join(steps)}")


def _with_suites(make, suites, cases):
    project = _answering(make)
    _write_app(project, modules=3 * suites)
    for suite in range(suites):
        name, numbers = f"suite_{suite}", range(suite * cases, (suite + 1) * cases)
        rows = ({"id": f"ticket-{number}", "input": number, "expected": 500} for number in numbers)
        project.write(f"fixtures/{name}.jsonl", as_lines(rows))
        project.write(f"tests/test_{name}.py", _SUITE.format(name=name))
    project.prepare()
    return project


def _change_every_output(project):
    project.edit("app.py", "[:200]", "[:220]")


def report(make):
    for suites, cases in ((1, 3), (20, 15)):
        project = _with_suites(make, suites, cases)
        _change_every_output(project)
        costs = medians(3, _cpu(project, "harness", "report"), _cpu(project, "harness", "check", code=1))
        yield row(f"`report` on {suites * cases} changed cases, over `check`", "", *costs)


def _start_history(project, commits, files):
    """Give the project a past, in which each commit has added its share of other files."""
    stream = []
    for commit in range(commits):
        stream.append(f"commit refs/heads/main\ncommitter T <t@example.com> {commit} +0000\ndata 0\n")
        for file in range(commit, files, commits):
            stream.append(f"M 644 inline src/{file % 100}/{file}.txt\ndata <<END\n{file}\nEND\n")
    project.git("init", "-b", "main")
    subprocess.run(
        ["git", "fast-import", "--quiet"], cwd=project.root, input="".join(stream), text=True, check=True
    )
    project.git("reset", "--hard")
    project.write(".gitignore", "__pycache__/\n")


def _on_a_branch(make, suites, cases, commits, files):
    project = _with_suites(make, suites, cases)
    _start_history(project, commits, files)
    project.commit()
    project.git("switch", "-c", "change")
    _change_every_output(project)
    project.prepare()
    project.commit()
    return project


def against_base(make):
    for suites, cases, commits, files in ((1, 3, 5, 10), (20, 15, 5000, 10_000)):
        project = _on_a_branch(make, suites, cases, commits, files)
        with_base = _cpu(project, "harness", "check", "--base", "main", "--fail-on", "worse")
        costs = medians(3, with_base, _cpu(project, "harness", "check"))
        words = f"{suites * cases} changed cases, {files:,} other files and {commits:,} commits"
        yield row(f"`check --base --fail-on worse` on {words}, over `check`", "", *costs)
