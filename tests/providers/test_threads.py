"""Anthropic's threads, whose earlier turns stay on the server."""

from harness.findings.trajectory import conversations
from harness.providers.decode import decode
from tests.support.replies import ASKED, exchange


def turn(messages, reply_id, block, **fields):
    reply = {"id": reply_id, "content": [block], "stop_reason": "end_turn"}
    return decode(*exchange("https://api.anthropic.com/v1/messages", {"messages": messages, **fields}, reply))


def test_a_continued_thread_is_one_conversation():
    use = {"type": "tool_use", "id": "t1", "name": "look", "input": {}}
    result = [
        {"role": "user", "content": [{"type": "tool_result", "tool_use_id": "t1", "content": "Found."}]}
    ]
    thread = {"type": "continue", "previous_message_id": "msg_1"}
    calls = [
        turn(ASKED, "msg_1", use, thread={"type": "create"}),
        turn(result, "msg_2", {"type": "text", "text": "Done."}, thread=thread),
    ]
    [conversation] = conversations(calls)
    assert conversation.turns[0].uses[0].result == "Found."


def test_an_id_that_is_sent_to_diagnose_the_cache_continues_nothing():
    assert turn(ASKED, "msg_2", {}, diagnostics={"previous_message_id": "msg_1"}).previous_id is None
