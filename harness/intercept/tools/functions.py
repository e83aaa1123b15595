"""Records the Python functions that suites name in `tools=`, and answers for them in replay."""

import asyncio
import contextlib
import inspect
import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from types import FunctionType
from typing import Any, NoReturn

from harness.errors import CallRefused, DamagedFile, UsageError
from harness.host import in_tool
from harness.host.patches import Patches
from harness.intercept.tools import unread, wire
from harness.intercept.tools.finding import Tool, find_tool
from harness.intercept.tools.state import States, holders_of
from harness.intercept.tools.state_requests import is_recorded, with_state
from harness.intercept.tools.swap import copy_of, swap
from harness.intercept.tools.values import CannotKeep, from_data, name_of, to_data
from harness.models import Request, Response
from harness.recording.live import LiveCall
from harness.recording.problem import Kind, Problem
from harness.recording.recorder import Recorder
from harness.recording.scope import Scope
from harness.wire.json_body import parse_json

_PLAIN = "plain data, a dataclass or a pydantic model"


class Functions:
    """One run's recorded functions. Each stays taken over from its suite's first case on."""

    def __init__(self, recorder: Recorder) -> None:
        self._recorder = recorder
        self._tools: dict[str, list[Tool]] = {}  # by suite
        self._named: dict[FunctionType, dict[str, Tool]] = {}  # by function, then by suite
        self._states = States()

    def add(self, suite: str, names: Sequence[str]) -> None:
        """Have a suite's cases record these functions, or raise `UsageError`."""
        if names:
            if not self._tools:
                self._recorder.watchers.append(self._watching)
            self._tools[suite] = [_found(suite, name) for name in names]

    @contextlib.contextmanager
    def _watching(self, scope: Scope) -> Iterator[None]:
        suite = scope.store.suite
        tools = self._tools.get(suite, [])
        for index, tool in enumerate(tools):
            if tool.is_stale:
                with contextlib.suppress(UsageError):  # it is still stale when the case ends
                    tools[index] = find_tool(tool.name)
            for function in tools[index].functions:
                if function not in self._named:
                    self._take_over(function)
                self._named[function][suite] = tools[index]
        with Patches() as patches:
            if tools and self._recorder.live:
                patches.set(in_tool.patches())
                patches.enter_context(unread.watching())
            yield
        for tool in tools:
            if tool.is_stale:
                message = (
                    f"{tool.module} was imported anew during the case, so the tool {tool.name} may really "
                    "have run. Do not reload that module, or move the tool to another."
                )
                scope.ledger.note(Problem(kind="usage", message=message))

    def _take_over(self, function: FunctionType) -> None:
        recorder, real = self._recorder, copy_of(function)
        suites = self._named[function] = {}
        signatures = [inspect.signature(function), inspect.signature(real)]

        def begin(arguments: tuple[Any, ...], keywords: dict[str, Any]) -> _Call | None:
            scope = recorder.scope()
            tool = suites.get(scope.store.suite) if scope else None
            if not (scope and tool):  # the recorder refuses a thread that a case has left behind
                scope, tool = recorder.strays, suites.get(recorder.threads.suite_that_left() or "")
            if tool is None:
                return None
            return _Call(recorder, self._states, scope, tool, _bound(signatures, arguments, keywords))

        def handle(arguments: tuple[Any, ...], keywords: dict[str, Any]) -> Any:
            __tracebackhide__ = True
            if (call := begin(arguments, keywords)) is None:
                return real(*arguments, **keywords)
            if in_tool.running_tool():
                with call.changing():
                    return real(*arguments, **keywords)
            answer = recorder.answer(call.scope, call.request())
            if isinstance(answer, Response):
                if answer.status is None:
                    time.sleep(answer.patience)
                return call.replay(answer)
            with call.running(answer):
                call.result = real(*arguments, **keywords)
            return call.result

        async def handle_async(arguments: tuple[Any, ...], keywords: dict[str, Any]) -> Any:
            __tracebackhide__ = True
            if (call := begin(arguments, keywords)) is None:
                return await real(*arguments, **keywords)
            if in_tool.running_tool():
                with call.changing():
                    return await real(*arguments, **keywords)
            answer = await recorder.answer_async(call.scope, call.request())
            if isinstance(answer, Response):
                import anyio

                await anyio.sleep(answer.patience if answer.status is None else 0)
                return call.replay(answer)
            with call.running(answer):
                call.result = await real(*arguments, **keywords)
            return call.result

        swap(function, handle_async if inspect.iscoroutinefunction(real) else handle)


def _found(suite: str, name: str) -> Tool:
    try:
        return find_tool(name)
    except UsageError as error:
        raise UsageError(f'suite {suite}: tools has "{name}". {error}') from None


def _bound(
    signatures: list[inspect.Signature], arguments: tuple[Any, ...], keywords: dict[str, Any]
) -> inspect.BoundArguments:
    """A wrapper shows the signature of what it wraps, which does not fit if it adds an argument."""
    try:
        bound = signatures[0].bind(*arguments, **keywords)
    except TypeError:
        bound = signatures[1].bind(*arguments, **keywords)
    bound.apply_defaults()
    return bound


@dataclass
class _Call:
    recorder: Recorder
    states: States
    scope: Scope
    tool: Tool
    bound: inspect.BoundArguments
    result: Any = None
    _run: in_tool.ToolRun = field(default_factory=in_tool.ToolRun)
    _first_body: bytes = b""  # of the arguments, before the function has had them

    def request(self) -> Request:
        """Return the call as a request."""
        bare = self._bare_request()
        self._first_body = bare.body
        state = {name: self.states.fields(holders) for name, holders in self._holders().items()}
        if not state:
            return bare
        try:
            whole = with_state(self.scope, bare, state)
            if is_recorded(self.scope, whole) or not is_recorded(self.scope, bare):
                return whole
        except DamagedFile as error:
            self.recorder.refuse(self.scope, Problem(kind="damaged", message=str(error)))
        if self.recorder.live and any(state.values()):
            self._warn(
                "has recordings from an older version, which serve whatever its `self` or its closure holds. "
                f"To have those count:  harness rebuild {self.scope.store.suite} --fresh"
            )
        return bare

    def _split(self) -> tuple[object, dict[str, Any]]:
        """Return a method's `self` or `cls`, or else None, and the other arguments."""
        given, receiver = dict(self.bound.arguments), None
        if self.tool.is_method and (first := next(iter(self.bound.signature.parameters.values()), None)):
            receiver = given.pop(first.name)
            if first.kind is first.VAR_POSITIONAL and receiver:
                receiver, given[first.name] = receiver[0], receiver[1:]
        return receiver, given

    def _holders(self) -> dict[str, list[object]]:
        """Return what holds the tool's state, by its name in the request."""
        holders: dict[str, list[object]] = {}
        if (receiver := self._split()[0]) is not None:
            holders["self"] = holders_of(receiver)
        if (innermost := self.tool.functions[-1]).__closure__:
            holders["closure"] = [innermost]
        return holders

    def changing(self) -> contextlib.AbstractContextManager[None]:
        """Enclose the real function, whose changes to its state will not happen in replay."""
        return self.states.changing([holder for each in self._holders().values() for holder in each])

    def _bare_request(self) -> Request:
        """Return the request without the tool's state, by its arguments as they are now."""
        (receiver, given), data = self._split(), {}
        if receiver is not None:
            data["class"] = name_of(receiver if isinstance(receiver, type) else type(receiver))
        ignored, arguments = self.recorder.cassettes.project.settings.ignore_fields, {}
        for name, value in given.items():
            try:
                if f"arguments.{name}" not in ignored:
                    arguments[name] = to_data(value)
            except CannotKeep as what:
                if value is not self.bound.signature.parameters[name].default:
                    self._refuse(
                        f"was given {what} in `{name}`, which cannot be recorded. Pass {_PLAIN} or, if the "
                        f'result does not depend on it, add ignore_fields = ["arguments.{name}"] to '
                        "[tool.harness]."
                    )
        return wire.request_for(wire.PYTHON, self.tool.name, data | {"arguments": arguments})

    def replay(self, response: Response) -> Any:
        """Return the recorded result, or raise the recorded error."""
        __tracebackhide__ = True
        if response.status is None:
            response.overrun()
        try:
            outcome = self._read(response.body)
        except CannotKeep as what:
            self._refuse(
                f"is recorded with {what}. If only the tool imports that class, import it in the suite's "
                "file too. If the class has changed, delete the recording and run `harness record`.",
                "damaged",
            )
        if "error" in outcome:
            raise outcome["error"]
        return outcome["result"]

    def _read(self, body: bytes) -> dict[str, Any]:
        outcome = from_data(parse_json(body), self._used_gap)
        if type(outcome) is dict and (list(outcome) == ["result"] or _is_data(outcome.get("error"))):
            return outcome
        raise CannotKeep("a value that cannot be read back")

    def _used_gap(self, name: str) -> NoReturn:
        self._refuse(
            f"raised an error that held a {name}. That cannot be recorded, and the app uses it. "
            "Catch the error in the tool, and raise one that holds what the app needs as plain data."
        )

    @contextlib.contextmanager
    def running(self, live: LiveCall) -> Iterator[None]:
        """Enclose the real function, and record what came of it."""
        try:
            with self.changing(), in_tool.inside(self._run):
                yield
        except BaseException as error:
            if _is_data(error):
                self._keep(live, "error", error)
            elif isinstance(error, asyncio.CancelledError) or name_of(type(error)) == "trio:Cancelled":
                live.end("cancelled")
            raise
        else:
            self._keep(live, "result", self.result)
        finally:
            live.discard()
            self._warn_of_model_calls()

    def _warn_of_model_calls(self) -> None:
        if "model" in self._run.ways:
            did = "calls a model. That call"
        elif self._run.ways:
            did = (
                f"talks over {min(self._run.ways)}, which harness cannot read. If it calls a model, that call"
            )
        else:
            return
        self._warn(
            f"{did} is not recorded or held to the budget, its cost is unknown, and a change to its prompt "
            "goes unseen. Have the tool take the prompt as an argument or, for a call over HTTP, name only "
            "the function beneath it in tools=."
        )

    def _warn(self, words: str) -> None:
        if (warning := f"The tool {self.tool.name} {words}") not in self.recorder.warnings:
            self.recorder.warnings.append(warning)

    def _keep(self, live: LiveCall, part: str, value: Any) -> None:
        try:
            body = wire.encoded({part: to_data(value)})
            self._read(body)
        except Exception as error:
            what = error if isinstance(error, CannotKeep) else f"a value that cannot be written ({error!r})"
            if part == "error":
                self._refuse(f"raised {what}, which cannot be replayed. Catch it there, and raise another.")
            self._refuse(f"returned {what}. That cannot be recorded: have it return {_PLAIN}.")
        if self._bare_request().body != self._first_body:
            self._refuse(
                "changed one of its arguments, which replay cannot do. Have it return the new value."
            )
        wire.finish(live, body, is_unpriced=bool(self._run.ways))

    def _refuse(self, words: str, kind: Kind = "usage") -> NoReturn:
        self.recorder.refuse(self.scope, Problem(kind=kind, message=f"The tool {self.tool.name} {words}"))


def _is_data(error: object) -> bool:
    """Whether an error is the tool's answer, and no interruption from outside."""
    return isinstance(error, Exception | SystemExit) and not isinstance(error, CallRefused)
