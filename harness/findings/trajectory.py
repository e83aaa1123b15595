"""Rebuilds conversations and their tool calls from requests that each repeat the history."""

from collections import defaultdict, deque
from collections.abc import Hashable, Iterator, Sequence
from dataclasses import dataclass, field

from harness.diagnose.jsontext import canonical
from harness.diagnose.replies import given_up
from harness.models import Call, Message, ToolCall


@dataclass(slots=True)
class Turn:
    """One call in a conversation."""

    index: int  # into the case's calls
    call: Call
    uses: list[ToolCall]  # the tool calls of its reply
    # The tool calls that its request is the first to carry, as the app sent them.
    sent: list[ToolCall] = field(default_factory=list)
    continues: "Turn | None" = field(default=None, repr=False, compare=False)

    def place_of(self, use: ToolCall) -> int:
        """Return the call at which a report shows the result of one of `sent`: the one that asked for it.

        Where no reply is known to have asked, it is this call, whose request has the result.
        """
        earlier = self.continues
        if earlier and use.result is not None and any(each.result == use.result for each in earlier.uses):
            return earlier.index
        return self.index


@dataclass(slots=True)
class Conversation:
    """Calls that continue one history."""

    turns: list[Turn]


@dataclass(slots=True)
class _Link:
    """An answered turn, which a later request may continue."""

    turn: Turn
    conversation: Conversation
    followed_by: int | None = None  # the history of the request that continued it


def conversations(calls: Sequence[Call]) -> list[Conversation]:
    """Return the conversations, in order of their first calls.

    A failed call that was sent again is no turn.
    """
    chats = [(index, call) for index, call in enumerate(calls) if call.is_turn]
    if len(chats) == 1:
        index, call = chats[0]
        return [Conversation([Turn(index, call, _uses(call.tool_calls), uses_in(call.messages))])]

    found: list[Conversation] = []
    waiting: dict[Hashable, deque[_Link]] = defaultdict(deque)
    for index, call, messages, digests in _attempts_that_count(chats):
        turn = Turn(index, call, _uses(call.tool_calls))
        parent, start = _parent(call, messages, digests, waiting)
        turn.sent = uses_in(
            messages[start:], parent.turn.call.tool_calls if parent and call.previous_id else ()
        )
        if parent and parent.followed_by is None:
            parent.followed_by = digests[-1]
            _give_results(parent.turn.uses, turn.sent)
            turn.continues = parent.turn
            conversation = parent.conversation
        elif parent and parent.followed_by == digests[-1]:  # the same request again
            conversation, turn.sent = parent.conversation, []
        else:  # a beginning, or a branch
            conversation = Conversation([])
            found.append(conversation)
        conversation.turns.append(turn)
        if not call.failure:
            link = _Link(turn, conversation)
            for key, _ in _keys(digests[-1], messages[-1] if messages else None, call.text, call.tool_calls):
                waiting[key].append(link)
            if call.id:
                waiting["reply", call.id].append(link)
    return found


def agent_conversations(calls: Sequence[Call]) -> list[Conversation]:
    """Return the conversations that have several turns, or tools."""
    if not any(map(_has_history_or_tools, calls)):
        return []
    return [
        conversation
        for conversation in conversations(calls)
        if len(conversation.turns) > 1
        or any(turn.call.tools or turn.uses or turn.sent for turn in conversation.turns)
    ]


def _has_history_or_tools(call: Call) -> bool:
    if call.tools or call.tool_calls or call.previous_id:
        return True
    return any(message.role in ("assistant", "tool") for message in call.messages)


def largest_turn(agents: Sequence[Conversation]) -> Turn | None:
    """Return the turn whose prompt has the most tokens."""
    turns = (turn for conversation in agents for turn in conversation.turns)
    return max(turns, key=lambda turn: turn.call.input_tokens or 0, default=None)


def peak_prompt_tokens(calls: Sequence[Call]) -> int:
    """Return the size of the largest prompt that an agent sent, or 0 where there is no agent."""
    turn = largest_turn(agent_conversations(calls))
    if turn is None:
        return 0
    return turn.call.input_tokens or 0


def uses_in(messages: Sequence[Message], open_calls: Sequence[ToolCall] = ()) -> list[ToolCall]:
    """Return the tool calls in a history, each with its result.

    Matched by id, else by name, else in order.
    """
    uses: list[ToolCall] = []
    pending: dict[Hashable, deque[ToolCall]] = defaultdict(deque)

    def expect(tool_calls: Sequence[ToolCall]) -> None:
        for use in _uses(tool_calls):
            uses.append(use)
            for key in (("id", use.id), ("name", use.name), "any"):
                pending[key].append(use)

    expect(open_calls)
    previous = "assistant"
    for message in messages:
        if message.tool_calls:
            if previous != "assistant":
                pending.clear()  # some servers number each turn's calls from 0
            expect(message.tool_calls)
        elif message.role == "tool":
            keys: list[Hashable] = [("id", message.tool_call_id)] if message.tool_call_id else []
            keys.append(("name", message.tool_name) if message.tool_name else "any")
            use = next((use for key in keys if (use := _unanswered(pending[key]))), None)
            if use is None:  # its call was trimmed away, or is kept on the server
                use = ToolCall(message.tool_name or "", None, id=message.tool_call_id)
                uses.append(use)
            use.result, use.is_error = message.text, message.is_error
        previous = message.role
    return uses


def _uses(tool_calls: Sequence[ToolCall]) -> list[ToolCall]:
    return [ToolCall(tool.name, tool.arguments, id=tool.id) for tool in tool_calls]


def _unanswered(queue: deque[ToolCall]) -> ToolCall | None:
    while queue and queue[0].result is not None:
        queue.popleft()
    return queue[0] if queue else None


def _give_results(asked: list[ToolCall], sent: list[ToolCall]) -> None:
    """Give each tool call that a reply asked for the result that the app sent back.

    The app may have minted its own ids, and may have changed the arguments.
    """
    left = [use for use in sent if use.result is not None]
    for key in (_by_id, _by_arguments, _by_name):
        queues: dict[Hashable, deque[ToolCall]] = defaultdict(deque)
        for use in asked:
            if use.result is None:
                queues[key(use)].append(use)
        unmatched = []
        for answer in left:
            if key(answer) is not None and (match := _unanswered(queues[key(answer)])):
                match.result, match.is_error = answer.result, answer.is_error
            else:
                unmatched.append(answer)
        left = unmatched


def _by_id(use: ToolCall) -> Hashable:
    return use.id or None


def _by_arguments(use: ToolCall) -> Hashable:
    return use.name, canonical(use.arguments)


def _by_name(use: ToolCall) -> Hashable:
    return use.name


def _attempts_that_count(
    chats: list[tuple[int, Call]],
) -> Iterator[tuple[int, Call, list[Message], list[int]]]:
    """Yield the calls that are turns, each with its history and a digest of every prefix of that.

    The history leaves out the system prompt, which may change each turn.
    """
    attempts = []
    last: dict[int, int] = {}
    succeeded = set()
    for index, call in chats:
        messages = [message for message in call.messages if message.role != "system"]
        digests = [hash(call.previous_id)]
        for message in messages:
            digests.append(hash((digests[-1], _digest(message))))
        attempts.append((index, call, messages, digests))
        last[digests[-1]] = index
        if not call.failure:
            succeeded.add(digests[-1])
    for attempt in attempts:
        index, call, _, (*_, history) = attempt
        if not (call.failure and (last[history] > index or (given_up(call) and history in succeeded))):
            yield attempt


def _digest(message: Message) -> int:
    return hash(
        (message.role, message.text, message.attachments, *(tool.name for tool in message.tool_calls))
    )


def _keys(
    history: int, before: Message | None, text: str, tool_calls: Sequence[ToolCall]
) -> Iterator[tuple[Hashable, bool]]:
    """Ways to know a reply again in a later history, best first, and whether each is certain."""
    said = canonical([(tool.name, tool.arguments) for tool in tool_calls]) if tool_calls else text.strip()
    ids = tuple((tool.id, tool.name) for tool in tool_calls if tool.id)
    if ids:
        yield ("history and ids", history, ids, said), True
    yield ("history and reply", history, said), True
    # The rest survive a history that the app trimmed or rewrote.
    anchor = _digest(before) if before else None
    if ids:
        yield ("message and ids", anchor, ids), False
    yield ("history", history), False
    yield ("message and reply", anchor, said), False
    if ids:
        yield ("ids", ids), False
    if tool_calls or len(said) >= 40:  # a short text may be a worked example that happens to match
        yield ("reply alone", said), False


def _parent(
    call: Call, messages: list[Message], digests: list[int], waiting: dict[Hashable, deque[_Link]]
) -> tuple[_Link | None, int]:
    """The turn that this request continues, and where in `messages` its reply stands."""
    if call.previous_id:
        return _next_link(waiting.get(("reply", call.previous_id))), 0
    end = len(messages)
    for start in reversed(range(len(messages))):
        if messages[start].role != "assistant":
            end = start
        elif start == 0 or messages[start - 1].role != "assistant":
            reply = messages[start:end]
            text = "".join(message.text for message in reply)
            tool_calls = [tool for message in reply for tool in message.tool_calls]
            keys = _keys(digests[start], messages[start - 1] if start else None, text, tool_calls)
            links = ((_next_link(waiting.get(key)), certain) for key, certain in keys)
            if link := _best_link(links, digests[-1]):
                return link, start
    return None, 0


def _best_link(links: Iterator[tuple[_Link | None, bool]], history: int) -> _Link | None:
    taken = None
    for link, certain in links:
        if link is None:
            continue
        if link.followed_by is not None:
            taken = taken or (link if certain or link.followed_by == history else None)
        # With a trimmed history, a later turn of a loop looks just like an earlier one.
        elif taken is None or link.conversation is taken.conversation:
            return link
    return taken


def _next_link(queue: deque[_Link] | None) -> _Link | None:
    """The oldest turn that nothing continues yet, else the newest."""
    while queue and len(queue) > 1 and queue[0].followed_by is not None:
        queue.popleft()
    return queue[0] if queue else None
