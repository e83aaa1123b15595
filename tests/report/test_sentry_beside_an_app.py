"""In a process of its own, since an app's `sentry_sdk.init` patches the standard library for good."""

import subprocess
import sys
from pathlib import Path

import pytest

from tests.support.sentry import receiving

APP = """
import sys
from harness.report.sentry import send
assert "sentry_sdk" not in sys.modules

import sentry_sdk
from sentry_sdk.profiler import continuous_profiler
from sentry_sdk.scope import add_global_event_processor
from tests.support import receipts

# Under another host name than ours, or the SDK would leave our requests alone anyway.
dsn = sys.argv[1].replace("127.0.0.1", "localhost")
sentry_sdk.init(dsn, release="app-release", traces_sample_rate=1.0, auto_enabling_integrations=False)
sentry_sdk.get_global_scope().set_tag("tenant", "app-tag")
sentry_sdk.get_global_scope().set_attribute("tenant", "app-attribute")
sentry_sdk.set_user({"email": "app-user@example.com"})
sentry_sdk.add_breadcrumb(message="app-crumb")
add_global_event_processor(lambda event, hint: event | {"extra": {"by": "app-processor"}})

profiler = continuous_profiler._scheduler
with sentry_sdk.start_span(name="app-span", attributes={"sentry.op": "app"}):
    send(receipts.receipt(receipts.changed()), sys.argv[2], str)
    sentry_sdk.capture_message("app-event")
assert continuous_profiler._scheduler is profiler
sentry_sdk.flush()
"""


@pytest.fixture(scope="module")
def both():
    with receiving() as apps, receiving() as ours:
        command = [sys.executable, "-c", APP, apps.dsn, ours.dsn]
        subprocess.run(command, check=True, timeout=120, cwd=Path(__file__).parents[2])
    return apps, ours


def test_the_app_gets_its_own_data_and_nothing_of_ours(both):
    apps, _ = both
    (event,), (span,) = apps.events, apps.spans
    assert (event["message"], event["release"]) == ("app-event", "app-release")
    assert [crumb["message"] for crumb in event["breadcrumbs"]["values"]] == ["app-crumb"]
    assert (span["name"], span["attributes"]["sentry.release"]) == ("app-span", "app-release")


def test_we_send_nothing_of_the_apps(both):
    apps, ours = both
    assert len(ours.events) == 1
    assert "app-" not in ours.text
    assert apps.spans[0]["trace_id"] not in ours.text


def test_our_spans_have_the_shape_of_the_sdks_own(both):
    def shape(receiver):
        header, batch = next(receiver.items("span"))
        root = batch["items"][0]
        fields = {name: type(value) for name, value in root.items()}
        return (
            header["content_type"],
            set(header),
            batch["version"],
            fields,
            set(root["attributes"]["sentry.op"]),
        )

    apps, ours = both
    assert shape(ours) == shape(apps)
    assert {path for path, _, _ in ours.requests} == {"/api/7/envelope/"}
