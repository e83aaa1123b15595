"""The benchmarks are too slow to run here, so this holds what they need of the product."""

import httpx

from benchmarks.__main__ import MEASURES
from benchmarks.traffic import REPLY, URL, fill_store, payload
from tests.support.in_process import running


def test_their_synthetic_recordings_replay(tmp_path):
    fill_store(tmp_path, "demo", 2)
    with running(tmp_path):
        assert httpx.post(URL, json=payload(1), verify=False).content == REPLY


def test_each_measure_can_be_asked_for_by_its_name():
    assert len({measure.__name__ for measure in MEASURES}) == len(MEASURES)
