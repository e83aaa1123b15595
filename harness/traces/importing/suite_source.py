"""Finding where a suite is declared, without importing the app, and writing one where there is none."""

import ast
import contextlib
import json
import keyword
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from harness.settings import Project
from harness.upkeep.prune import python_files

_SUITE = """import harness
from app import answer  # your app's entry point


def is_right(case, output):
    return None if case.expected is None else output == case.expected


@harness.suite(cases={cases}, metrics=[is_right]{tools})
def {name}(case):
    return answer({arguments}){note}
"""


@dataclass
class Declared:
    """What a suite's decorator says in plain literals."""

    source: Path
    cases: str | None  # None: they are no file that is named there
    input: Any = None


def find_suite(project: Project, name: str) -> Declared | None:
    """Return the declaration of the suite of this name, if the project has one."""
    for path in python_files(project):
        source = path.read_text(encoding="utf-8", errors="replace")
        if f"def {name}(" not in source:
            continue
        with contextlib.suppress(SyntaxError, ValueError):  # pytest will name the mistake
            for node in ast.parse(source).body:
                if isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef) and node.name == name:
                    options = _suite_options(node.decorator_list)
                    if options is not None:
                        cases = options.get("cases")
                        return Declared(path, cases if isinstance(cases, str) else None, options.get("input"))
    return None


def _suite_options(decorators: list[ast.expr]) -> dict[str | None, Any] | None:
    for decorator in decorators:
        if isinstance(decorator, ast.Call) and ast.unparse(decorator.func).rpartition(".")[2] == "suite":
            options = {}
            for option in decorator.keywords:
                with contextlib.suppress(ValueError):
                    options[option.arg] = ast.literal_eval(option.value)
            return options
    return None


def suite_for(name: str, cases: str, an_input: Any, tools: list[str]) -> str:
    """Return the text of a suite that hands an input of this shape to an app."""
    arguments, note = "case.input", ""
    if isinstance(an_input, dict) and all(map(_is_name, an_input)) and 0 < len(an_input) <= 4:
        arguments = ", ".join(f'{key}=case.input["{key}"]' for key in an_input)
    elif isinstance(an_input, list) and an_input and isinstance(an_input[0], dict) and "role" in an_input[0]:
        note = "  # the conversation so far"
    named = [f"app:{tool}" for tool in tools if _is_name(tool)]
    return _SUITE.format(
        name=name,
        cases=json.dumps(cases, ensure_ascii=False),
        tools=f", tools={json.dumps(named)}" if named else "",
        arguments=arguments,
        note=note,
    )


def _is_name(text: str) -> bool:
    return text.isascii() and text.isidentifier() and not keyword.iskeyword(text)
