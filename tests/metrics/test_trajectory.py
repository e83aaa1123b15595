import pytest

from harness import metrics
from harness.errors import Unscored, UsageError
from harness.models import Call, ToolCall
from harness.suites.case import Case
from tests.support.sample import Sample


def call(*tools, status=200, ending="complete", **fields):
    usual = {"provider": "openai", "operation": "chat", "input_tokens": 10, "output_tokens": 5}
    exchange = Sample("POST", "http://model.test/", b"", status, ending=ending)
    return Call(*exchange, tool_calls=[ToolCall(name, {}) for name in tools], **usual | fields)


UNCOUNTED = {"input_tokens": None, "output_tokens": None}
TOOL_HTTP = call(provider=None, operation=None, **UNCOUNTED)
RATE_LIMITED = call(status=429, failure="rate_limit", **UNCOUNTED)
TIMED_OUT = call(status=None, ending="timeout", failure="timeout", **UNCOUNTED)
EMBEDDING = call(operation="embeddings", output_tokens=None)
RUN = [call("search", "log"), TOOL_HTTP, RATE_LIMITED, EMBEDDING, call("fetch"), call()]


@pytest.fixture
def score(monkeypatch):
    def score(metric, calls):
        monkeypatch.setattr("harness.suites.running.calls", lambda: calls)
        return metric(Case(), "done")

    return score


@pytest.mark.parametrize(
    ("metric", "passes"),
    [
        (metrics.used_tools("fetch", "search"), True),
        (metrics.used_tools("search", "refund"), False),
        (metrics.used_tools("search", "fetch", in_order=True), True),
        (metrics.used_tools("fetch", "search", in_order=True), False),
        (metrics.used_tools("search", "search", in_order=True), False),
        (metrics.avoids_tools("refund"), True),
        (metrics.avoids_tools("refund", "log"), False),
        (metrics.max_turns(3), True),
        (metrics.max_turns(2), False),
        (metrics.max_tokens(55), True),
        (metrics.max_tokens(54), False),
    ],
    ids=lambda value: getattr(value, "name", None),
)
def test_one_run(score, metric, passes):
    assert score(metric, RUN) is passes


@pytest.mark.parametrize(
    "metric", [metrics.avoids_tools("refund"), metrics.max_turns(3), metrics.max_tokens(9)]
)
def test_nothing_passes_where_no_model_answered(score, metric):
    assert score(metric, [TOOL_HTTP, RATE_LIMITED]) is None


@pytest.mark.parametrize("unknown", [call(**UNCOUNTED), call(output_tokens=None), TIMED_OUT])
def test_unknown_token_counts_never_pass(score, unknown):
    assert score(metrics.max_tokens(14), [call(), unknown]) is False
    with pytest.raises(Unscored, match="1 of 2 model calls reported no token counts"):
        score(metrics.max_tokens(1000), [call(), unknown])


@pytest.mark.parametrize("factory", [metrics.used_tools, metrics.avoids_tools])
@pytest.mark.parametrize("names", [(), (["search"],)])
def test_tools_must_be_named(factory, names):
    with pytest.raises(UsageError, match="tool"):
        factory(*names)
