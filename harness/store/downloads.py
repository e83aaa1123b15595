"""Telling a library's download of a tokenizer or a model from a question that the app asks."""

import re

MOST_STORED_BYTES = 5 * 2**20  # a tokenizer fits, and a model does not belong in git
_DOWNLOAD = re.compile(
    r"^https://(openaipublic\.blob\.core\.windows\.net/|([\w.-]+\.)?hf\.co/|huggingface\.co/(.*/resolve(-cache)?/"
    r"|api/models/.*/(revision|tree|xet-read-token)/))"
    r"|(\.(tiktoken|bpe|safetensors|onnx|gguf|model)|/(tokenizer\w*|encoder|vocab|merges)\.(json|txt))(\?|$)"
)


def is_download(method: str, url: str) -> bool:
    """Return whether a request fetches a tokenizer or a model."""
    return method in ("GET", "HEAD") and bool(_DOWNLOAD.search(url))
