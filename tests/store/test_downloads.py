"""A download is known by its host and its path, since all cases share it."""

import httpx
import pytest

from harness import downloads
from harness.wire.downloads import is_download
from tests.support.in_process import hooks_in_place
from tests.support.made_up import opaque
from tests.support.provider import Reply

DATA_FILE = "/datasets/me/log/resolve/main/state.json"


@pytest.mark.parametrize(
    ("url", "expected"),
    [
        ("https://openaipublic.blob.core.windows.net/encodings/o200k_base.tiktoken", True),
        ("https://mirror.example.com/encodings/o200k_base.tiktoken", True),
        ("https://huggingface.co/maker/small/resolve/main/tokenizer.json?download=1", True),
        ("https://huggingface.co/api/models/maker/small/revision/main", True),
        ("https://cas-bridge.xethub.hf.co/xet-bridge-us/1", True),
        (f"https://huggingface.co/datasets/me/log/resolve/{'a1' * 20}/state.json", True),
        (f"https://huggingface.co/api/resolve-cache/datasets/me/log/{'a1' * 20}/state.json", True),
        ("https://huggingface.co/datasets/me/log/resolve/main/state.json", False),
        ("https://hf.co/spaces/me/log/resolve/main/state.json", False),
        ("https://huggingface.co/api/datasets?search=a/resolve/b", False),
        ("https://huggingface.co.example.com/maker/small/resolve/main/vocab.json", False),
        ("https://shop.example.com/cars?sort=car.model", False),
        ("https://shop.example.com/cars?format=.tiktoken", False),
        ("https://shop.example.com/jobs/latest/weights.onnx", False),
        ("https://shop.example.com/me/vocab.json", False),
    ],
)
def test_what_is_a_download(url, expected):
    assert is_download("GET", url) is expected
    assert not is_download("POST", url)


@pytest.mark.parametrize("path", ["/cars?sort=car.model", "/cars/latest.model", DATA_FILE])
def test_each_case_gets_its_own_reply_whatever_the_url_ends_in(tmp_path, provider, monkeypatch, path):
    monkeypatch.setenv("HF_ENDPOINT", provider.url)

    def answer(heard):
        return Reply([each.json for each in provider.heard if each.method == "POST"][-1])

    provider.answer, client = answer, httpx.Client(verify=False)
    for is_live in (True, False):
        with hooks_in_place(tmp_path, live=is_live) as run:
            for car in ("saab", "fiat"):
                with run.case(car):
                    client.post(f"{provider.url}/cars", json={"car": car})
                    assert client.get(provider.url + path).json() == {"car": car}


def test_a_file_that_was_stored_as_a_download_serves_every_case(tmp_path, provider, monkeypatch):
    monkeypatch.setenv("HF_ENDPOINT", provider.url)
    provider.answer, client = lambda heard: Reply({"rows": 1}), httpx.Client(verify=False)
    with monkeypatch.context() as earlier_version:
        earlier_version.setattr(downloads, "is_download", lambda method, url: True)
        with hooks_in_place(tmp_path, live=True) as run, run.case("saab"):
            client.get(provider.url + DATA_FILE)
    with hooks_in_place(tmp_path) as run, run.case("fiat"):
        assert client.get(provider.url + DATA_FILE).json() == {"rows": 1}


def test_a_download_is_in_none_of_a_cases_counts_and_names_no_credential(tmp_path, provider, monkeypatch):
    monkeypatch.setenv("HF_ENDPOINT", provider.url)
    monkeypatch.setenv("HF_TOKEN", token := opaque("hub"))
    provider.answer, client = lambda heard: Reply(b"vocabulary"), httpx.Client(verify=False)
    for live in (True, False):
        with hooks_in_place(tmp_path, live=live) as run, run.case() as ledger:
            url = f"{provider.url}/maker/small/resolve/main/vocab.json"
            assert client.get(url, headers={"authorization": f"Bearer {token}"}).text == "vocabulary"
        assert (ledger.calls, ledger.entries, len(provider.heard)) == (0, [], 1)
    [stored] = (tmp_path / "cassettes/_shared").glob("*.json")
    assert '"signer"' not in stored.read_text()
