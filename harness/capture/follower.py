"""Follows an app for a moment after its parser failed, to see whether it reads the text another way.

That is a regular expression that finds a value in the text, or a library that turns the text into data, as
`ast.literal_eval`, a YAML reader and a JSON mender do. A profile function sees both, and changes nothing.
"""

import ast
import json
import re
import sys
import sysconfig
import traceback
from itertools import islice
from types import FrameType, TracebackType
from typing import Any

from harness.capture.recorder import Recorder
from harness.diagnose.frames import site
from harness.diagnose.parse_log import Failure, wording

_MOST_EVENTS = 50_000  # enough for a handler that logs the error, or sends it to Sentry, first
_MOST_CALLERS = 16
_SEARCHES = ("search", "match", "fullmatch", "findall", "finditer")
_LIBRARIES = (
    "<frozen ",
    sysconfig.get_path("stdlib"),
    *(path for path in sys.path if path.endswith(("site-packages", "dist-packages"))),
)


def follow(failure: Failure, package: str) -> None:
    """Set `failure.read_otherwise` if this thread goes on to read its text. `package` called the parser."""
    if failure.text and isinstance(sys.getprofile(), _Follower | None):
        sys.setprofile(_Follower(failure, package))


def stop_following() -> None:
    """Stop on this thread. On any other, it soon ends by itself."""
    if isinstance(sys.getprofile(), _Follower):
        sys.setprofile(None)


class _Follower:
    def __init__(self, failure: Failure, package: str) -> None:
        self._failure, self._package = failure, package
        self._text = failure.text or ""
        self._wording = wording(self._text)
        self._events_left = _MOST_EVENTS
        # A library's function that was given the text. A mender tries `json` first, so we may be in one.
        callers = (frame for frame, _ in traceback.walk_stack(sys._getframe()))
        self._reader = next(filter(self._is_given_text, islice(callers, _MOST_CALLERS)), None)

    def __call__(self, frame: FrameType, event: str, argument: Any) -> None:
        if self._reader is not None:
            if event == "return" and frame is self._reader:
                self._reader = None
                self._failure.read_otherwise |= self._is_made_of_text(argument)
        else:
            self._events_left -= 1
            if event == "call" and frame.f_code is Recorder.context_for.__code__:
                self._events_left = 0  # the app has gone on to its next request
            elif event == "call" and self._is_given_text(frame):
                self._reader = frame
            elif event == "c_call" and type(getattr(argument, "__self__", None)) is re.Pattern:
                self._failure.read_otherwise |= self._finds_a_value(frame, argument)
        if self._failure.read_otherwise or self._events_left <= 0:
            sys.setprofile(None)

    def _is_apps(self, frame: FrameType | None) -> bool:
        if frame is None or (package := _package(frame)) == "harness":
            return False
        return package == self._package or not frame.f_code.co_filename.startswith(_LIBRARIES)

    def _is_piece(self, value: Any) -> bool:
        """Whether `value` is the text, much of it, its JSON, or the reply that the text was cut from."""
        if type(value) is not str or not (words := wording(value)):
            return False
        if words in self._wording:
            return 3 * len(words) > len(self._wording) or value.lstrip().startswith(("{", "["))
        return bool(self._wording) and self._wording in words

    def _is_given_text(self, frame: FrameType) -> bool:
        code = frame.f_code
        if not (self._is_apps(frame.f_back) and code.co_filename.startswith(_LIBRARIES)):
            return False
        if _package(frame) in ("harness", "json", "re", _package(frame.f_back or frame)):
            return False
        names = code.co_varnames[: min(code.co_argcount, 2)]  # the second, for a method
        return any(self._is_piece(frame.f_locals.get(name)) for name in names)

    def _is_made_of_text(self, value: Any) -> bool:
        """Whether `value` is data whose words are mostly the text's: a mender may add a few."""
        if type(value) not in (dict, list):
            return False
        try:
            spelled = json.dumps(value, ensure_ascii=False, default=lambda _: None)
        except (TypeError, ValueError, RecursionError):
            return False
        words = set(re.findall(r"[^\W_]+", spelled.replace("\\n", " ").lower())) - {"null"}
        return bool(words) and 2 * sum(word in self._wording for word in words) > len(words)

    def _finds_a_value(self, frame: FrameType, method: Any) -> bool:
        if method.__name__ not in _SEARCHES:
            return False
        if _package(frame) == "re":
            subjects = [frame.f_locals.get("string")] if self._is_apps(frame.f_back) else []
        else:
            subjects = _arguments(frame) if self._is_apps(frame) else []
        search = getattr(method.__self__, method.__name__ if "match" in method.__name__ else "search")
        for subject in filter(self._is_piece, subjects):
            if isinstance(method.__self__.pattern, str) and (found := search(subject)):
                value = found[found.lastindex or 0] or ""
                # What finds the JSON, or its fence, only leads to another parse.
                if wording(value) and not re.search(r"[\[{`]", value) and value.strip() != "json":
                    return True
        return False


def _package(frame: FrameType) -> str:
    return str(frame.f_globals.get("__name__")).partition(".")[0]


def _arguments(frame: FrameType) -> list[Any]:
    """The values that stand in the arguments of the call that a frame is making."""
    where = site(TracebackType(None, frame, frame.f_lasti, frame.f_lineno))
    if where is None or not isinstance(where.node, ast.Call):
        return []
    return [where.value(node) for argument in where.node.args for node in ast.walk(argument)]
