"""The report and the user's app leave each other alone."""

import subprocess
import sys
from pathlib import Path

import pytest
import sentry_sdk

from harness.host import clock
from harness.report.sentry import send
from tests.support import receipts
from tests.support.provider import completion
from tests.support.sentry import receiving

SDK_2 = sentry_sdk.VERSION.startswith("2.")

# In a process of its own, since `sentry_sdk.init` patches the standard library for good.
APP = """
import sys
from harness.report.sentry import send
from tests.support import receipts

send(receipts.receipt(), sys.argv[3], str)
assert "sentry_sdk" not in sys.modules

import sentry_sdk
from sentry_sdk.scope import add_global_event_processor

sentry_sdk.init(sys.argv[1], release="app-release", traces_sample_rate=1.0, auto_enabling_integrations=False)
sentry_sdk.set_tag("tenant", "app-tag")
sentry_sdk.set_user({"email": "app-user@example.com"})
sentry_sdk.add_breadcrumb(message="app-crumb")
add_global_event_processor(lambda event, hint: event | {"extra": {"by": "app-processor"}})

start = getattr(sentry_sdk, "start_transaction", sentry_sdk.start_span)
with start(name="app-span"):
    send(receipts.receipt(receipts.changed()), sys.argv[2], str)
    sentry_sdk.capture_message("app-event")
sentry_sdk.flush(30)
"""


@pytest.fixture(scope="module")
def both():
    with receiving() as apps, receiving() as ours, receiving() as earlier:
        command = [sys.executable, "-c", APP, apps.dsn, ours.dsn, earlier.dsn]
        subprocess.run(command, check=True, timeout=120, cwd=Path(__file__).parents[2])
    return apps, ours


def test_the_app_gets_its_own_data_and_nothing_of_ours(both):
    apps, _ = both
    (event,) = apps.events
    assert (event["message"], event["release"]) == ("app-event", "app-release")
    assert [crumb["message"] for crumb in event["breadcrumbs"]["values"]] == ["app-crumb"]
    if SDK_2:
        assert [(root["transaction"], root["spans"]) for _, root in apps.items("transaction")] == [
            ("app-span", [])
        ]
    else:
        assert [span["name"] for span in apps.spans] == ["app-span"]


def test_we_send_nothing_of_the_apps(both):
    apps, ours = both
    assert len(ours.events) == 1
    assert "app-" not in ours.text
    assert apps.events[0]["contexts"]["trace"]["trace_id"] not in ours.text


@pytest.mark.skipif(SDK_2, reason="SDK 2 sends its own spans as transactions")
def test_our_spans_have_the_shape_of_the_sdks_own(both):
    def shape(receiver):
        header, batch = next(receiver.items("span"))
        root = batch["items"][0]
        fields = {name: type(value) for name, value in root.items()}
        names = ["sdk.name", "sdk.version", "platform", "origin", "segment.name.source"]
        common = [root["attributes"][f"sentry.{name}"] for name in names]
        return header["content_type"], set(header), batch["version"], fields, common

    apps, ours = both
    assert shape(ours) == shape(apps)
    assert {path for path, _, _ in ours.requests} == {"/api/7/envelope/"}


def delivered():
    with receiving() as sentry:
        send(receipts.receipt(receipts.changed()), sentry.dsn, str)
    assert (len(sentry.spans), len(sentry.events)) == (22, 1)
    return sentry


def test_the_apps_sentry_variables_are_not_used(monkeypatch):
    with receiving() as apps:
        monkeypatch.setenv("SENTRY_DSN", apps.dsn)
        monkeypatch.setenv("SENTRY_SPOTLIGHT", f"http://127.0.0.1:{apps.server_port}/stream")
        monkeypatch.setenv("SENTRY_RELEASE", "app-release")
        monkeypatch.setenv("SENTRY_ENVIRONMENT", "app-environment")
        monkeypatch.setenv("SENTRY_PRINT_ENVELOPES", "1")
        assert "app-" not in delivered().text
    assert apps.asked == 0


def test_the_sender_sees_no_sentry_variable(monkeypatch, capsys):
    show = "import json, os; print(json.dumps(str([os.getenv('SENTRY_DEBUG'), os.getenv('NO_PROXY')])))"
    monkeypatch.setattr("harness.report.sentry._START", show)
    monkeypatch.setenv("SENTRY_DEBUG", "1")
    monkeypatch.setenv("NO_PROXY", "127.0.0.1")
    send(receipts.receipt(), "", str)
    assert "[None, '127.0.0.1']" in capsys.readouterr().err


def test_no_module_of_the_project_is_imported(tmp_path, monkeypatch):
    for name in ("sitecustomize", "json", "sentry_sdk", "urllib3", "brotli"):
        (tmp_path / f"{name}.py").write_text(f"open({str(tmp_path / 'imported')!r}, 'w')")
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("PYTHONPATH", str(tmp_path))
    monkeypatch.syspath_prepend(tmp_path)
    delivered()
    assert not (tmp_path / "imported").exists()


def test_a_shifted_clock_moves_no_span():
    with clock.shifted():
        assert delivered().spans[0]["start_timestamp"] == receipts.STARTED


def test_a_replay_under_our_hooks_sends_what_the_reply_said_of_its_model_and_cache(project):
    reply = completion("A", model="gpt-4o-mini-2024-07-18")
    reply.body["usage"]["prompt_tokens_details"] = {"cached_tokens": 8}
    project.provider.answer = lambda heard: reply
    project.cases("a")
    project.suite()
    project.record()
    with receiving() as sentry:
        project.pytest(env={"HARNESS_SENTRY_DSN": sentry.dsn}, code=None)
    chat = sentry.spans[-1]["attributes"]
    assert chat["gen_ai.response.model"] == "gpt-4o-mini-2024-07-18"
    assert chat["gen_ai.usage.cache_read.input_tokens"] == 8
