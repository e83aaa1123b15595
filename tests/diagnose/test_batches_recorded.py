"""Batch findings on real models' replies."""

import json
from pathlib import Path

import pytest

from harness.findings.batches import batch_findings
from harness.providers.decode import decode
from harness.settings import Project
from harness.store.cassettes import Cassettes
from tests.diagnose.build import chat
from tests.support.corpus import exchanges


def recorded(suite, take=0):
    """Return the calls of a suite, each with its first reply or, for `take=1`, that of its retry."""
    stored = Cassettes(Project.at(Path(__file__).parents[2])).store(suite)
    return [
        decode(found.request(), reply.response())
        for found in stored
        for reply in found.recording.takes[take : take + 1]
    ]


@pytest.mark.parametrize(("take", "batches"), [(0, 20), (1, 10)])
def test_exactly_the_miscounted_feed_batches_are_found(take, batches):
    calls = [call for call in recorded("feed", take) if "same order" in call.messages[0].text]
    miscounted = [
        ("count_mismatch", index)
        for index, call in enumerate(calls)
        if len(json.loads(call.text)["scores"]) != call.messages[-1].text.count("\n- ")
    ]
    assert (len(calls), len(miscounted)) == (batches, 10)
    assert sorted((finding.name, finding.call) for finding in batch_findings(calls)) == miscounted


def test_the_feed_by_id_raises_nothing():
    calls = [call for call in recorded("feed") if "headline id" in call.messages[0].text]
    assert len(calls) == 20
    assert batch_findings(calls) == []


@pytest.mark.parametrize("suite", ["triage", "auditor", "billing"])
def test_the_other_examples_raise_nothing(suite):
    calls = recorded(suite)
    assert any(call.is_turn for call in calls)
    assert batch_findings(calls) == []


@pytest.mark.parametrize("folder", ["wire", "wire-more"])
def test_real_cassettes_raise_nothing(corpus, folder):
    paths = sorted((corpus / folder).glob("*.yaml"))
    assert paths
    for path in paths:
        assert batch_findings([decode(*exchange) for exchange in exchanges(path)]) == [], path.name


def test_real_proposals_about_a_list_raise_nothing(corpus):
    # The corpus keeps these replies without their prompts.
    prompt = (
        "Read each note, and propose changes.\n- Rotate keys yearly\n- Keys last a month\n- Lunch is at one"
    )
    outputs = json.loads((corpus / "raw-outputs.json").read_bytes())["outputs"]
    assert outputs
    assert batch_findings([chat(output["raw_output"], prompt) for output in outputs]) == []
