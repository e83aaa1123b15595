"""A source, a rewrite and a check from outside the package, and a core that knows no feature by name."""

import ast
import json
import re
from collections import Counter
from pathlib import Path

import httpx
import pytest

import harness
from harness.errors import CallRefused
from harness.intercept.tools.values import name_of
from harness.models import Call, Finding, Response
from harness.session import Session
from harness.settings import Project
from tests.support.in_process import hooks_in_place
from tests.support.made_up import files_with
from tests.support.provider import completion

PACKAGE = Path(harness.__file__).parent


def ask(provider, text):
    body = {"model": "gpt-4o-mini", "messages": [{"role": "user", "content": text}]}
    reply = httpx.post(f"{provider.url}/v1/chat/completions", json=body, verify=False)
    return reply.json()["choices"][0]["message"]["content"]


class Canned:
    """Answers a greeting that nothing else can."""

    def __init__(self, inner):
        self._inner = inner

    def answer(self, scope, entry):
        answer = self._inner.answer(scope, entry)
        if answer is None and b"Hello" in entry.request.body:
            body = json.dumps(completion("HELLO THERE").body).encode()
            return Response(200, {"content-type": "application/json"}, [body])
        return answer


class Tenant:
    def __init__(self, name):
        self._name = name

    def to_stored(self, text):
        return [(*found.span(), "<tenant>") for found in re.finditer(self._name, text)]

    def to_present(self, text):
        return [(*found.span(), self._name) for found in re.finditer("<tenant>", text)]


def shouting(calls, thresholds):
    return [Finding("shouting", call.text, n) for n, call in enumerate(calls) if call.text.isupper()]


def test_a_source_a_rewrite_and_a_check_plug_in_together(tmp_path, provider):
    provider.answer = lambda heard: f"Sent to {heard.prompt.split()[-1]}"
    with hooks_in_place(tmp_path, live=True, rewrites=[lambda: Tenant("acme")]) as run, run.case():
        ask(provider, "Bill acme")
    assert not files_with(tmp_path, "acme")

    added = {"sources": [Canned], "rewrites": [lambda: Tenant("globex")], "checks": [shouting]}
    with hooks_in_place(tmp_path, **added) as run, run.case():
        [sample] = run.samples(lambda case: [ask(provider, "Bill globex"), ask(provider, "Hello")])
    assert sample.output == ["Sent to globex", "HELLO THERE"]
    assert [(finding.name, finding.call) for finding in sample.findings] == [("shouting", 1)]
    assert (run.scope.close().problems, len(provider.heard)) == ([], 1)


def test_what_no_source_answers_is_a_miss_in_the_scopes_result(tmp_path, provider):
    with Session(Project.at(tmp_path), sources=[Canned]) as session:
        with session.scope("support", "refund") as scope, pytest.raises(CallRefused):
            ask(provider, "Goodbye")
        [problem] = scope.close().problems
    assert (problem.kind, problem.case, provider.heard) == ("miss", "refund", [])


def test_an_outside_sources_failure_cannot_be_swallowed(tmp_path, provider):
    class Broken(Canned):
        def answer(self, scope, entry):
            raise KeyError("lost")

    with Session(Project.at(tmp_path), sources=[Broken]) as session:
        with session.scope("support", "refund") as scope, pytest.raises(CallRefused):
            ask(provider, "Hello")
        assert [problem.kind for problem in scope.close().problems] == ["error"]


def test_the_core_names_no_feature():
    feature = re.compile(r"proof|first_?run|\bplan|rehears|(?<!de)fault|download|loose|format_?1", re.I)
    named = set()
    for path in (PACKAGE / "recording").rglob("*.py"):
        for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
            names = (getattr(node, field, None) for field in ("id", "attr", "name", "arg", "module"))
            named |= {(path.name, name) for name in names if isinstance(name, str) and feature.search(name)}
    assert named == set()


def test_no_folder_has_more_than_15_modules():
    sizes = Counter(path.parent for path in PACKAGE.rglob("*.py"))
    assert [folder for folder, size in sizes.items() if size > 15] == []


def test_the_classes_that_a_tools_recording_may_name_stay_where_they_are():
    assert [name_of(kind) for kind in (harness.Case, harness.Score, Call, harness.ParseError)] == [
        "harness.suites.case:Case",
        "harness.suites.metric:Score",
        "harness.models:Call",
        "harness.errors:ParseError",
    ]


def test_a_scope_with_no_row_may_not_repeat_a_call(tmp_path, provider):
    problems = []
    for record, times in [(True, 1), (False, 1), (False, 2)]:
        with Session(Project.at(tmp_path), record=record) as session:
            with session.scope("support", "refund") as scope:
                for _ in range(times):
                    ask(provider, "Hello")
            problems.append([problem.kind for problem in scope.close().problems])
    assert problems == [[], [], ["miss"]]
