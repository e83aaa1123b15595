"""Score what an agent did on the way, read from the app's model calls.

Where no model answered there is no evidence, so the limits and `avoids_tools` do not apply.
"""

from typing import Any

from harness.errors import Unscored, UsageError
from harness.metrics.checks import require_count, require_text
from harness.models import Call
from harness.suites import running
from harness.suites.case import Case
from harness.suites.metric import Metric, Score, metric


def used_tools(*names: str, in_order: bool = False) -> Metric:
    """Return a metric: the model asked for each of these tools. Other calls may come between them."""
    _require_names("used_tools", names)

    def score(case: Case, output: Any) -> bool:
        asked = _tools_asked()
        if not in_order:
            return set(names) <= set(asked)
        remaining = iter(asked)
        return all(name in remaining for name in names)

    return metric(score, name="used_" + ("_then_" if in_order else "_and_").join(names))


def avoids_tools(*names: str) -> Metric:
    """Return a metric: the model asked for none of these tools."""
    _require_names("avoids_tools", names)

    def score(case: Case, output: Any) -> Score | bool | None:
        run = {name for call in _model_calls() for name in call.provider_tools}.intersection(names)
        if run:  # the app's own code shows no sign of these
            return Score(0, reason=f"The model asked its provider to run {', '.join(sorted(run))}.")
        if not set(names).isdisjoint(_tools_asked()):
            return False
        return True if _turns() else None

    return metric(score, name="avoids_" + "_and_".join(names))


def max_turns(n: int) -> Metric:
    """Return a metric: the app got at most n model replies. Failed attempts and embeddings do not count."""
    require_count("max_turns", n)

    def score(case: Case, output: Any) -> bool | None:
        turns = _turns()
        return turns <= n if turns else None

    return metric(score, name=f"max_turns_{n}")


def max_tokens(n: int) -> Metric:
    """Return a metric: the app's model calls used at most n tokens in all, input and output."""
    require_count("max_tokens", n)

    def score(case: Case, output: Any) -> bool | None:
        calls = [call for call in _model_calls() if not (call.pending or _turned_away(call))]
        if not calls:
            return None
        if sum((call.input_tokens or 0) + (call.output_tokens or 0) for call in calls) > n:
            return False
        if unknown := sum(not _has_counts(call) for call in calls):
            raise Unscored(
                "metric_error",
                f"{unknown} of {len(calls)} model calls reported no token counts. "
                'For an OpenAI stream, pass stream_options={"include_usage": True}.',
            )
        return True

    return metric(score, name=f"max_tokens_{n}")


def _require_names(factory: str, names: tuple[str, ...]) -> None:
    if not names:
        raise UsageError(f'metrics.{factory} needs at least one tool, as in {factory}("search").')
    for name in names:
        require_text(factory, "each tool's name", name)


def _model_calls() -> list[Call]:
    return [call for call in running.calls() if call.provider is not None]


def _tools_asked() -> list[str]:
    """Within a reply, the provider runs its own tools before the app can run any."""
    names = []
    for call in _model_calls():
        names += call.provider_tools
        names += [tool.name for tool in call.tool_calls]
    return names


def _turns() -> int:
    return sum(call.is_turn and call.failure is None and call.status is not None for call in _model_calls())


def _turned_away(call: Call) -> bool:
    """No model ran, so no tokens were used."""
    return call.response.ending == "connect" or (call.status or 0) >= 400


def _has_counts(call: Call) -> bool:
    return call.input_tokens is not None and (call.output_tokens is not None or not call.is_turn)
