"""Embeddings. Only the provider's own reply holds the vectors, so none is built from neutral fields."""

import base64
import struct
from contextlib import suppress
from typing import Any

from harness.providers.values import Json, array, obj
from harness.traces.replies.draft import CannotWrite, Dialect, Draft, without_nulls

# By the end of a path, the fields that may hold its reply's vectors. The first path that fits is taken.
_FIELDS = {
    "/api/embed": ("embeddings",),
    "/api/embeddings": ("embedding",),
    "/embeddings": ("data",),
    ":embedContent": ("embedding",),
    ":batchEmbedContents": ("embeddings",),
    ":predict": ("predictions",),
    "": ("embedding", "embeddings"),  # Cohere's and Bedrock's
}
_FLOAT_SIZE = 4  # base64 holds little-endian 32-bit floats


def _build(draft: Draft) -> Json:
    raise CannotWrite("lacks its vectors, or has them in another API's form")


def _restore(draft: Draft, whole: Json) -> Json | None:
    fields = next(fields for ending, fields in _FIELDS.items() if draft.path.endswith(ending))
    field = next((field for field in fields if array(whole.get(field)) or obj(whole.get(field))), None)
    if field is None:
        return None
    if field != "embedding" and array(whole[field]):
        _check_count(draft, len(whole[field]))
    if field != "data":
        return without_nulls(whole)
    data = []
    for index, item in enumerate(whole["data"]):
        vector = _encoded(draft, _numbers(obj(item).get("embedding")))
        data.append({"object": "embedding", "index": index} | item | {"embedding": vector})
    envelope: Json = {"object": "list", "model": draft.model}
    if draft.answer.input_tokens is not None:
        envelope["usage"] = dict.fromkeys(("prompt_tokens", "total_tokens"), draft.answer.input_tokens)
    return envelope | without_nulls(whole) | {"data": data}


def _check_count(draft: Draft, count: int) -> None:
    """A trace may keep only the first few vectors."""
    for field in ("input", "texts", "requests", "instances"):
        inputs = array(draft.asked.get(field))
        is_one_text = all(isinstance(token, int) for token in inputs)
        if not is_one_text and len(inputs) != count:
            raise CannotWrite(f"has vectors for {count} of the request's {len(inputs)} inputs")


def _numbers(vector: Any) -> list[float]:
    if isinstance(vector, str):
        with suppress(ValueError, struct.error):
            packed = base64.b64decode(vector, validate=True)
            vector = list(struct.unpack(f"<{len(packed) // _FLOAT_SIZE}f", packed))
    if not array(vector) or not all(type(number) in (int, float) for number in vector):
        raise CannotWrite("has a vector that the trace cut or hid")
    return array(vector)


def _encoded(draft: Draft, numbers: list[float]) -> list[float] | str:
    dimensions = draft.asked.get("dimensions")
    if dimensions and dimensions != len(numbers):
        raise CannotWrite(f"has vectors of {len(numbers)} numbers, and the request asks for {dimensions}")
    if draft.asked.get("encoding_format") == "base64":
        layout = f"<{len(numbers)}f"
        with suppress(OverflowError, struct.error):
            packed = struct.pack(layout, *numbers)
            # Numbers that this would round came from a server that sends floats whatever is asked.
            if list(struct.unpack(layout, packed)) == numbers:
                return base64.b64encode(packed).decode()
    return numbers


DIALECT = Dialect("embeddings", _build, restore=_restore)
