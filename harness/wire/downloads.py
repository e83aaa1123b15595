"""Telling a library's download of a tokenizer or a model from a question that the app asks."""

import os
import re

MOST_STORED_BYTES = 5 * 2**20  # a tokenizer fits, and a model does not belong in git
# Defaults that have LiteLLM and DSPy use the lists they came with. A fetch would fall to whichever case ran
# first, and the list of models is over 5 MB and comes through native code.
BUNDLED_LISTS = {"LITELLM_LOCAL_MODEL_COST_MAP": "True", "LITELLM_LOCAL_ANTHROPIC_BETA_HEADERS": "True"}
_HUB = "https://huggingface.co"
_HUB_PATH = re.compile(r"/(.*/resolve(-cache)?/|api/models/.*/(revision|tree|xet-read-token)/)")
# An app may keep its data in these and write to it. Only at a commit is such a file the same for every case.
_HUB_DATA = re.compile(r"/(datasets|spaces)/([^/]+/){1,2}resolve/(?![0-9a-f]{40}/)")
_FILE_HOST = re.compile(r"https://(openaipublic\.blob\.core\.windows\.net|([\w.-]+\.)?hf\.co)/")
_MODEL_FILE = re.compile(
    r"\.(tiktoken|bpe|safetensors|onnx|gguf|model)$|/(tokenizer\w*|encoder|vocab|merges)\.(json|txt)$"
)


def is_download(method: str, url: str) -> bool:
    """Return whether a request fetches a published tokenizer or model, which is the same for every case."""
    address = url.partition("?")[0]
    return method in ("GET", "HEAD") and _is_on_file_host(address) and not _HUB_DATA.search(address)


def _is_on_file_host(address: str) -> bool:
    for hub in (_HUB, os.environ.get("HF_ENDPOINT", _HUB).rstrip("/")):
        if address.startswith(hub) and _HUB_PATH.match(address, len(hub)):
            return True
    # tiktoken holds each file to a digest, so any mirror has the same bytes.
    return bool(_FILE_HOST.match(address)) or address.endswith(".tiktoken")


def names_model_file(method: str, url: str) -> bool:
    """Return whether a request is a download, or may be: a data set's file, or one from another host."""
    address = url.partition("?")[0]
    return method in ("GET", "HEAD") and (_is_on_file_host(address) or bool(_MODEL_FILE.search(address)))
