"""Whether a prompt plainly asks for its answer in JSON. When in doubt, it does not."""

import re
from functools import lru_cache

from harness.wire.call import Call

_SENTENCE_END = re.compile(r"[.!?](?:\s|\Z)|\n")
_QUALITIES = r"""(?:(?:only|just|exactly|strictly|nothing\ but|a|an|one|single|valid|strict|raw|pure|plain
    |compact|minified|flat|proper|parseable|well-formed|structured),?\ ){0,5}"""
_JSON = rf"""(?: {_QUALITIES} json\b
        (?![-_/.]\w|\ (?:lines|files?|schemas?|pars\w+|librar\w+|examples?|tutorial|questions?|syntax)\b
           |(?:\ \w+)?(?:\ only)?\ (?:if|when|whenever|unless|or)\b)
      | (?:the\ following|this|this\ exact)\ json\ (?:format|structure|shape|schema)\b )"""
_CLAUSE = r"""(?:^[\W\d]{0,8}|[,;:(]\ ?|\b(?:please|always|only|just|and|then|now|must|should|will
    |you|(?:need|have|is|are)\ to)\ )"""
_WORD = r"(?:(?!(?:not|never|no|about|stored|given|provided|below|than|instead)\b)[\w'\"/(),-]{1,30}\ )"
_ASKS = re.compile(
    rf"""{_CLAUSE} (?:
          (?:return|output|emit|produce|give|provide|print|generate|send|respond|reply|answer)
              (?:\ me|\ back)?:?\ {_JSON}
        | (?:respond|reply|answer)(?:\ (?:only|always|strictly|solely|exclusively))?\ (?:with|using)\ {_JSON}
        | (?:respond|reply|answer|return|output|give|provide|format|extract|list|classify|score|rate|convert)
              \ {_WORD}{{0,10}} (?:as|in|into)\ {_JSON} )
      | \b(?:response|output|answer|reply)s?\ (?:must|should|has\ to|needs\ to)\ (?:always\ )?be
            \ (?:(?:formatted\ )?(?:in|as)\ )?{_JSON}
      | ^\W{{0,8}} (?: (?:response|output|answer|reply)\ format\W{{1,4}}{_JSON}
                     | {_QUALITIES}json\ only\b | only\ {_JSON}\W{{0,4}}$ )""",
    re.X,
)
# Before the request, these make it conditional, or about some program's output.
_HEDGES = re.compile(
    r"\b(?:if|when|whenever|unless|otherwise|either|how|why|whether|does|function|method|script|program"
    r"|endpoint|handler|server|api|tools?)\b"
)
_FORBIDS = re.compile(
    r"\b(?:(?:do not|don't|never) (?:use|return|output|(?:reply|respond|answer) (?:in|with))"
    r"|no|not(?: in| as)?|without|instead of) json\b"
)


def asks_for_json(call: Call) -> bool:
    """The newest user message decides, else the system prompt."""
    asked = next((message for message in reversed(call.messages) if message.role == "user"), None)
    if asked is not None and (wish := _wish(asked.text)) is not None:
        return wish
    return any(_wish(message.text) for message in call.messages if message.role == "system")


def _wish(prompt: str) -> bool | None:
    return _read_wish(prompt) if "json" in prompt.lower() else None


@lru_cache(maxsize=32)
def _read_wish(prompt: str) -> bool | None:
    wish = None
    outside_fences = "\n".join(prompt.lower().split("```")[::2])
    for sentence in _SENTENCE_END.split(outside_fences):
        if "json" not in sentence:
            continue
        sentence = " ".join(sentence.replace("*", "").replace("`", "").split())
        if (ask := _ASKS.search(sentence)) and not _HEDGES.search(sentence, 0, ask.start() + 1):
            return True
        if _FORBIDS.search(sentence):
            wish = False
    return wish
