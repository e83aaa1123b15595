"""A background job, recorded through the openai SDK."""

import contextlib

import openai
import pytest

from tests.support.in_process import record_sample
from tests.support.provider import Reply, failure

JOB = {"id": "resp_1", "object": "response", "model": "gpt-4o-mini", "background": True, "output": []}
QUEUED = Reply(JOB | {"status": "queued"})
MESSAGE = {"type": "message", "role": "assistant", "content": [{"type": "output_text", "text": "Paris"}]}
USAGE = {"input_tokens": 1_000_000, "output_tokens": 0}
DONE = Reply(JOB | {"status": "completed", "output": [MESSAGE], "usage": USAGE})


@pytest.mark.parametrize(
    ("polls", "cause", "cost"),
    [
        ([QUEUED, DONE, DONE], None, 0.15),
        ([failure(503), DONE], None, 0.15),
        ([QUEUED, QUEUED], "timeout", 0),
        ([], None, 0),
    ],
)
def test_a_job_counts_once_and_one_that_the_app_gave_up_on_is_unscored(
    tmp_path, provider, replies, polls, cause, cost
):
    replies(QUEUED, *polls)
    client = openai.OpenAI(base_url=f"{provider.url}/v1", api_key="none", max_retries=0)

    def app(case):
        job = client.responses.create(model="gpt-4o-mini", input=case.input, background=True)
        for _ in polls:
            with contextlib.suppress(openai.APIError):
                job = client.responses.retrieve(job.id)
        return job.output_text

    sample = record_sample(tmp_path, app)
    assert sample.diagnosis.cause == cause
    assert sum(entry.call.cost for entry in sample.app.entries) == pytest.approx(cost)
