"""Background jobs, whose question is in one call and whose answer is in a later one."""

from collections.abc import Iterable, Sequence

from harness.models import Call


def join_jobs(calls: Iterable[Call]) -> None:
    """Give each fetch of a job the request that began it, and let each answer count once.

    `calls` are one case's, in the order sent. They are changed in place, and a second pass is harmless.
    """
    began: dict[str, Call] = {}
    answered: set[str] = set()
    for call in calls:
        if call.id is None:
            continue
        if call.request.method != "GET":
            began[call.id] = call
            answered.discard(call.id)  # a small server may give every reply one id
        elif first := began.get(call.id):
            call.messages, call.previous_id, call.sources = first.messages, first.previous_id, first.sources
            call.tools = first.tools | call.tools
            call.json_mode, call.reply_schema = first.json_mode, first.reply_schema
            call.model = first.model
        if call.id in answered:
            set_pending(call)
            call.cost = 0.0
        elif call.finish is not None:
            answered.add(call.id)


def given_up_jobs(calls: Sequence[Call]) -> list[int]:
    """Return the last poll of each job that the app waited for, and whose end it never fetched."""
    polls = {call.id: at for at, call in enumerate(calls) if call.pending and call.request.method == "GET"}
    ended = {call.id for call in calls if not call.pending}
    return [at for job, at in polls.items() if job not in ended]


def set_pending(call: Call) -> None:
    """Leave the answer, and all that is counted of it, to another call."""
    call.pending, call.has_media, call.blocked = True, False, False
    call.text, call.tool_calls, call.provider_tools, call.usage = "", [], [], []
    call.finish = call.error = call.failure = call.input_tokens = call.output_tokens = None
    call.cache_read_tokens = call.cache_write_tokens = 0
