"""OpenAI's Decisions."""

import json

from harness.diagnose.layers import diagnose
from harness.providers.decode import decode
from harness.providers.prices import price
from harness.settings import Project
from harness.store.cassettes import Cassettes
from harness.store.key import private_key
from harness.store.lookup import Owner, recordings_for
from harness.store.takes import make_take
from tests.support.damage import every_damage
from tests.support.replies import OPENAI, exchange

QUESTIONS = [
    {"type": "predicate", "name": name, "instructions": f"Is it {name}?"} for name in ("late", "rude")
]
REQUEST = {"model": "gpt-5", "input": "Where is my parcel?", "questions": QUESTIONS}
ANSWERS = [
    {"type": "predicate", "name": "late", "probability": 0.9},
    {"type": "predicate", "name": "rude", "probability": 0.1},
]
REPLY = {"model": "gpt-5", "answers": ANSWERS, "usage": {"input_tokens": 40, "output_tokens": 2}}
SAMPLE = exchange(f"{OPENAI}/decisions", REQUEST, REPLY)


def test_it_is_read_and_priced():
    call = decode(*SAMPLE)
    assert (call.provider, call.model, call.input_tokens, call.output_tokens) == ("openai", "gpt-5", 40, 2)
    assert (call.messages[0].text, json.loads(call.text)) == (REQUEST["input"], ANSWERS)
    assert price(call) > 0
    assert diagnose([call], None).findings == []


def test_a_refused_question_leaves_the_case_unscored():
    reply = REPLY | {"answers": [ANSWERS[0], {"type": "refusal", "name": "rude"}]}
    diagnosis = diagnose([decode(*exchange(SAMPLE.url, REQUEST, reply))], None)
    assert (diagnosis.cause, diagnosis.reason) == ("refusal", "the model refused: no answer to rude")


def test_every_fault_changes_the_reply():
    faults = every_damage(SAMPLE)
    assert {"drop_item", "rate_limit"} <= faults.keys()
    assert all(decode(*damaged).text != decode(*SAMPLE).text for damaged in faults.values())


def test_a_recording_that_a_variant_keeps_as_its_own_effect_is_found(tmp_path):
    request, response = SAMPLE
    store, owner = Cassettes(Project.at(tmp_path)).store("demo"), Owner.of("a", "small")
    asked = store.identify(request)
    take, _ = make_take(asked.request, response, store.cassettes.scrubber, at=0)
    own = private_key(asked.key, owner.effects)
    store.change(own, asked.request, lambda _: [take], case=owner.effects, private=True)
    assert [found.key for found in recordings_for(store, asked, owner)] == [own]


def test_another_services_decisions_are_no_model_call():
    assert decode(*exchange("https://loans.test/v1/decisions", REQUEST, {"approved": True})).provider is None
