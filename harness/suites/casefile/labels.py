"""Refuse a file whose label would be missed: given to the app as input, or left out of `expected`.

A column's name never makes it the label. It only stops the run, until the suite says which is which.
"""

import difflib
import dis
import inspect
import json
import re
from collections.abc import Callable, Iterator, Sequence
from types import CodeType
from typing import Any, NamedTuple

from harness.suites.casefile.raw import Mistake, RawCase, folded, quoted

_TRUTH = re.compile(r"^(expect(ed|ations?)?|ideal|gold(en)?|correct|ground ?truth)\b|^(references?|gt)$")
_LABEL = re.compile(
    rf"{_TRUTH.pattern}|^(targets?|assert(ions?|s)?|(answer|label) (key|text|name))$"
    r"|\b(answers?|labels?|outputs?|truth|expected|completion|solution"
    r"|antwort|réponse|respuesta|resposta|risposta|etiqueta|ответ|答案|回答|标签)$"
)
# As often part of an input, so these count only in the last column.
_MAYBE_LABEL = re.compile(
    r"\b(a|y|category|class|classification|intent|sentiment|response|reply|result|verdict|summary"
    r"|translation|score|rating|target)$"
)
_PROMPTFOO = re.compile(r"__expected\d*|assert")


class Reads(NamedTuple):
    """What a suite's own code is seen to take from its cases."""

    expected: bool = False  # a metric compares with it
    keys: frozenset[str] = frozenset()  # as in case.input["answer"]: that column is where it is meant to be


def reads_of(function: Callable[..., Any], metrics: Sequence[Callable[..., Any]]) -> Reads:
    """Return what a suite's function and metrics name. What their helpers do is not seen."""
    # A judge is shown `expected` if there is one, and needs none.
    scoring = [each for each in metrics if getattr(each, "__module__", "") != "harness.metrics.judging"]
    codes = [code for each in (function, *scoring) for code in _codes(each)]
    return Reads(
        expected=any("expected" in code.co_names for each in scoring for code in _codes(each)),
        keys=frozenset(key for code in codes for key in _keys(code)),
    )


def _keys(code: CodeType) -> Iterator[str]:
    """Yield the names that code looks up in `.input` or `.extra`, directly or through a variable."""
    holders, at_holder = set[str](), False
    for step in dis.get_instructions(code):
        kind, value = step.opname, step.argval
        names = value if "FAST" in kind and isinstance(value, tuple) else (value,)  # two steps in one
        if at_holder and kind.startswith("STORE_"):
            holders.add(names[0])
        elif at_holder and kind == "LOAD_CONST" and isinstance(value, str):
            yield value
        if kind in ("LOAD_ATTR", "LOAD_METHOD"):
            at_holder = value in ("input", "extra") or (at_holder and value in ("get", "pop"))
        else:
            at_holder = ("LOAD_FAST" in kind or kind == "LOAD_DEREF") and names[-1] in holders


def _codes(function: Callable[..., Any]) -> Iterator[CodeType]:
    waiting = [getattr(inspect.unwrap(function), "__code__", None)]
    while waiting:
        if isinstance(code := waiting.pop(), CodeType):
            yield code
            waiting += code.co_consts


def check_input(raw_cases: list[RawCase], columns: list[str], label: str | None, reads: Reads) -> None:
    """Raise if a label may be among `columns`, which are all the input. `label` is the file's, if any."""
    unread = [name for name in columns if name not in reads.keys]
    if label is not None:
        _check_one_name(raw_cases, unread, label)
        suspects = [name for name in unread if _PROMPTFOO.fullmatch(name)]
    else:
        _check_conversations(raw_cases, columns, unread)
        suspects = _labels(unread) or _matching(_MAYBE_LABEL, set(columns[-1:]) - reads.keys)
    if len(columns) == 1:
        return
    if suspects:
        problem = f"{quoted(suspects[0])} looks like a label, and would be given to the app as input"
    elif label is None and reads.expected:
        problem = "a metric reads `expected`, but there is no such column, so the app would be given them all"
        suspects = _labels(columns) or _matching(_MAYBE_LABEL, columns) or columns[-1:]
    else:
        return
    others = [name for name in columns if name not in suspects and not name.startswith("__")]
    inputs = ["vars"] if "vars" in others else others or [name for name in columns if name != suspects[0]]
    options = f"input={_code(inputs)}" + ("" if label else f", expected={_code(suspects[:1])}")
    fix = f"Pass {options} to harness.suite or, if the app should get every column, input={_list(columns)}."
    if raw_cases[0].from_table and len(raw_cases[0].fields) == len(columns) and not _labels(columns):
        fix += " If these are not names but a case, add a first line such as 'input,expected'."
    raise Mistake(f"{problem}. {fix}{_promptfoo_note(suspects[0])}")


def check_extra(
    raw_cases: list[RawCase], columns: list[str], label: str | None, reads: Reads, *, is_input_named: bool
) -> None:
    """Raise if the label may be among `columns`, which are for `case.extra`."""
    unread = [name for name in columns if name not in reads.keys]
    if label is not None:
        _check_one_name(raw_cases, unread, label)
        return
    if reads.expected:
        suspects = _labels(unread) or _typos(unread, "expected") or _matching(_MAYBE_LABEL, unread[-1:])
        otherwise = "rename it"
    else:
        suspects, otherwise = [] if is_input_named else _labels(unread), 'pass input="input"'
    if suspects:
        raise Mistake(
            f"{quoted(suspects[0])} looks like the label, but `expected` would be None. Pass "
            f"expected={_code(suspects[:1])} to harness.suite or, if it is no label, {otherwise}."
            f"{_promptfoo_note(suspects[0])}"
        )


def _check_one_name(raw_cases: list[RawCase], columns: list[str], label: str) -> None:
    """Raise if some cases have their label under another name, by a typo or from another file."""
    for name in [*_labels(columns), *_typos(columns, label)]:
        holders = [raw for raw in raw_cases if name in raw.fields]
        if not any(label in map(folded, raw.fields) for raw in holders):
            raise Mistake(
                f"this case has {quoted(name)} where others have {quoted(label)}. Use one name or, if it "
                f"has no label, set {quoted(label)} to null.",
                holders[0].line,
            )


def _typos(columns: list[str], meant: str) -> list[str]:
    return [name for name in columns if _is_typo(folded(name), meant)]


def _is_typo(name: str, meant: str) -> bool:
    """Return whether a name has the letters of another in some order, or all but one of them."""
    if sorted(name) == sorted(meant):
        return True
    return abs(len(name) - len(meant)) <= 1 and bool(difflib.get_close_matches(meant, [name], cutoff=0.8))


def _check_conversations(raw_cases: list[RawCase], columns: list[str], unread: list[str]) -> None:
    """Raise on a fine-tuning file, which keeps each label as the last message."""
    for name in unread if len(columns) == 1 else ():  # beside a next message, it is only the history
        if all(_ends_in_an_answer(raw.fields.get(name)) for raw in raw_cases):
            raise Mistake(
                f"{quoted(name)} ends with the assistant's answer, which would be given to the app as input. "
                f"Move it to 'expected' or, if the app should get it, pass input={_list(columns)}.",
                raw_cases[0].line,
            )


def _ends_in_an_answer(value: Any) -> bool:
    last = value[-1] if isinstance(value, list) and value else None
    return isinstance(last, dict) and last.get("role", last.get("from")) in ("assistant", "gpt")


def _labels(columns: list[str]) -> list[str]:
    """Return the names that labels go by. Beside `ground_truth`, an `answer` is some model's."""
    return list(dict.fromkeys(_matching(_TRUTH, columns) + _matching(_LABEL, columns)))


def _matching(pattern: re.Pattern[str], names: list[str] | set[str]) -> list[str]:
    return [name for name in names if pattern.search(_words(name))]


def _words(name: str) -> str:
    """Return `expectedOutput`, `__expected2` or `Ground-Truth` as lower-case words."""
    return " ".join(re.findall(r"[^\W\d_]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name))).casefold()


def _promptfoo_note(name: str) -> str:
    note = " promptfoo's assertions are not run: your metric gets them as they are written."
    return note if _PROMPTFOO.fullmatch(name) else ""


def _code(names: list[str]) -> str:
    return _list(names)[1:-1] if len(names) == 1 else _list(names)


def _list(names: list[str]) -> str:
    """Return names as Python code to paste, with nothing in it that a terminal would act on."""
    return f"[{', '.join(json.dumps(name, ensure_ascii=not name.isprintable()) for name in names)}]"
