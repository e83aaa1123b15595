"""Turning a module of `steps` into the text of a workflow's step."""

import re
from importlib import resources

_DOCSTRING = re.compile(r'\A""".*?"""\n', re.DOTALL)
_IMPORT = re.compile(r"^(?:import|from) .*\n", re.MULTILINE)
_API = "from harness.workflow.steps.api import api\n"


def script(name: str) -> str:
    """Return the shell that runs a step's module, with `api` written into it if it uses that."""
    source = _source(name)
    docstring = _DOCSTRING.findall(source)[0]
    source = source.removeprefix(docstring)
    if _API in source:
        source = _DOCSTRING.sub("", _source("api")) + source.replace(_API, "")
    imports = sorted(set(_IMPORT.findall(source)), key=lambda line: (line.startswith("from"), line))
    code = re.sub(r"\n{3,}", "\n\n", f"{docstring}{''.join(imports)}\n{_IMPORT.sub('', source)}")
    # With -I, no file of the checkout can stand in for a module of the standard library.
    return f"python3 -I - \"$@\" <<'PYTHON'\n{code}PYTHON"


def _source(name: str) -> str:
    return (resources.files(__package__) / "steps" / f"{name}.py").read_text(encoding="utf-8")
