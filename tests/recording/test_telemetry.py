"""Telemetry is known by its host or by how the app is set up, never by its path alone."""

import threading
import time

import httpx
import pytest

from harness.models import Request
from harness.recording.traffic.telemetry import is_telemetry
from tests.support.in_process import running
from tests.support.provider import Reply


def sent(line, **headers):
    method, url = line.split()
    return Request(method, url, {name.replace("_", "-"): value for name, value in headers.items()}, b"")


@pytest.mark.parametrize(
    "line",
    [
        "POST https://o1.ingest.us.sentry.io/api/2/envelope/",
        "POST https://api.smith.langchain.com/runs/multipart",
        "POST https://us.i.posthog.com/batch/",
        "POST https://cloud.langfuse.com/api/public/ingestion",
        "POST https://api.openai.com/v1/traces/ingest",
        "POST https://telemetry.crewai.com:4319/v1/traces",
    ],
)
def test_a_services_own_intake_is_telemetry(line):
    assert is_telemetry(sent(line))


@pytest.mark.parametrize(
    "line",
    [
        "GET https://api.smith.langchain.com/commits/-/triage/latest",
        "POST https://api.smith.langchain.com/runs/query",
        "POST https://api.smith.langchain.com/datasets/1/runs",
        "POST https://us.posthog.com/api/projects/1/query/",
        "GET https://cloud.langfuse.com/api/public/v2/prompts/triage",
        "POST https://notsentry.io/api/2/store/",
    ],
)
def test_a_query_to_such_a_service_is_not(line):
    assert not is_telemetry(sent(line))


def test_another_host_is_known_by_the_apps_variable(monkeypatch):
    request = sent("POST https://traces.example/api/public/ingestion")
    assert not is_telemetry(request)
    monkeypatch.setenv("LANGFUSE_HOST", "https://traces.example")
    assert is_telemetry(request)


def test_another_host_is_known_by_the_sdk_that_was_pointed_at_it():
    assert is_telemetry(sent("POST https://errors.example/api/2/store/", x_sentry_auth="Sentry sentry_key=a"))


def test_a_gateway_may_put_its_own_path_first():
    assert is_telemetry(
        sent("POST https://gateway.example/smith/runs/multipart", user_agent="langsmith-py/1")
    )
    assert is_telemetry(sent("POST https://gateway.example/openai/v1/traces/ingest", openai_beta="traces=v1"))


@pytest.mark.parametrize("path", ["/v1/traces", "/api/2/store", "/v1/runs/batch"])
def test_the_apps_own_api_on_such_a_path_is_sent_and_recorded(tmp_path, provider, path):
    provider.answer = lambda heard: Reply({"stored": heard.path}, 201)
    for live in (True, False):
        with running(tmp_path, live=live):
            assert httpx.post(provider.url + path, json={}, verify=False).json() == {"stored": path}
    assert len(provider.heard) == 1


@pytest.mark.parametrize(
    ("module", "awaited"), [("agents.tracing.processors", False), ("agents.worker", True)]
)
def test_a_case_does_not_wait_for_the_thread_that_exports_traces(tmp_path, module, awaited):
    stop, names = threading.Event(), {"__name__": module, "time": time}
    exec("def poll(stop):\n    while not stop.is_set():\n        time.sleep(0.2)", names)
    thread = threading.Thread(target=names["poll"], args=(stop,))
    with running(tmp_path) as run:
        thread.start()
        time.sleep(0.05)
        busy = run.recorder.threads._busy(run.scope, before=set())
        stop.set()
        thread.join()
    assert (thread in busy) == awaited
