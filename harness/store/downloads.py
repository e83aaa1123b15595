"""Telling a library's download of a tokenizer or a model from a question that the app asks."""

import re

MOST_STORED_BYTES = 5 * 2**20  # a tokenizer fits, and a model does not belong in git
# Defaults that have LiteLLM and DSPy use the lists they came with. A fetch would fall to whichever case ran
# first, and the list of models is over 5 MB and comes through native code.
BUNDLED_LISTS = {"LITELLM_LOCAL_MODEL_COST_MAP": "True", "LITELLM_LOCAL_ANTHROPIC_BETA_HEADERS": "True"}
_DOWNLOAD = re.compile(
    r"^https://(openaipublic\.blob\.core\.windows\.net/|([\w.-]+\.)?hf\.co/|huggingface\.co/(.*/resolve(-cache)?/"
    r"|api/models/.*/(revision|tree|xet-read-token)/))"
    r"|(\.(tiktoken|bpe|safetensors|onnx|gguf|model)|/(tokenizer\w*|encoder|vocab|merges)\.(json|txt))(\?|$)"
)


def is_download(method: str, url: str) -> bool:
    """Return whether a request fetches a tokenizer or a model."""
    return method in ("GET", "HEAD") and bool(_DOWNLOAD.search(url))
