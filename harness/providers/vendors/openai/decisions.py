"""OpenAI Decisions: questions about an input, each answered by a probability, a choice or a score."""

from harness.models import Call, Message
from harness.providers.provider import ApiReader
from harness.providers.reply import ParsedReply
from harness.providers.values import Json, dump, obj, objects, string
from harness.providers.vendors.openai import responses


def _read_request(call: Call, request: Json) -> None:
    responses.read_request(call, request)  # the input has the same items
    call.messages.append(Message("user", dump(request.get("questions"))))


def _read_reply(reply: ParsedReply) -> None:
    call, events = reply.call, reply.body.events
    data = obj(events[0].value) if events else {}
    answers = data.get("answers")
    if type(answers) is not list:
        return
    reply.recognised = reply.ended = True
    reply.vectors = answers
    call.text, call.finish = dump(answers), "stop"
    call.reply_model = string(data.get("model")) or None
    responses.read_usage(call, data, [])
    refused = [
        string(answer.get("name")) or f"question {number}"
        for number, answer in enumerate(objects(answers), 1)
        if answer.get("type") == "refusal"
    ]
    if refused:
        call.finish, call.blocked, call.error = "refusal", True, f"no answer to {', '.join(refused)}"


READER = ApiReader(_read_request, _read_reply, operation="decisions")
