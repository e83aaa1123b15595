"""A `Rewrite` from outside the package is applied to requests, replies and outputs. No secret gets past."""

import contextlib
import gzip
import json
import re
import shutil
from functools import partial

import httpx
import pytest

from harness.errors import CallRefused
from harness.rewrite.secrets.channel import Hearing, tell
from harness.settings import Project
from harness.store.cassettes import Cassettes
from harness.upkeep.sweep import Sweep
from tests.support.in_process import hooks_in_place
from tests.support.provider import Reply, events, stream

OPAQUE = "9fK2mQx7Lp4Zr8Tb1Vn6Hs3W"
client = httpx.Client(verify=False)


class Tenant:
    def __init__(self, name, marker="<tenant>"):
        self.name, self.marker = name, marker

    def to_stored(self, text):
        return [(*found.span(), self.marker) for found in re.finditer(re.escape(self.name), text)]

    def to_present(self, text):
        return [(*found.span(), self.name) for found in re.finditer(re.escape(self.marker), text)]


def tenant(name, marker="<tenant>"):
    return partial(Tenant, name, marker)


class Office:
    """Runs cases with rewrites, against a model and a tool that repeat what they are sent."""

    def __init__(self, root, provider):
        self.root, self.provider = root, provider
        provider.answer = lambda heard: heard.prompt if "chat" in heard.path else Reply(heard.json)

    @contextlib.contextmanager
    def case(self, *rewrites, live=False, name="a", masks=()):
        with hooks_in_place(self.root, live=live, rewrites=rewrites) as run:
            run.recorder.cassettes.use_masks({"demo": masks})
            with run.case(name):
                yield run

    def chat(self, text, **fields):
        body = {"model": "gpt-4o-mini", "messages": [{"role": "user", "content": text}], **fields}
        return client.post(f"{self.provider.url}/v1/chat/completions", json=body)

    def ask(self, text):
        return self.chat(text).json()["choices"][0]["message"]["content"]

    def tool(self, path="/tool", **options):
        return client.post(self.provider.url + path, **options)

    def stored(self):
        return "".join(path.read_text() for path in sorted(self.root.glob("cassettes/**/*.json")))


@pytest.fixture
def office(tmp_path, provider):
    (tmp_path / "here").mkdir()
    return Office(tmp_path / "here", provider)


def test_files_hold_the_marker_and_the_app_gets_the_present_value(office):
    def agent(name):
        return office.ask(f"{office.ask(f'Greet {name}.')} Again.")

    with office.case(tenant("acme"), live=True) as run:
        assert agent("acme") == "Greet acme. Again."
        assert run.scope.mapping.shown("For acme") == "For <tenant>"
    assert [heard.prompt for heard in office.provider.heard] == ["Greet acme.", "Greet acme. Again."]
    assert "acme" not in office.stored() and "Greet <tenant>." in office.stored()
    with office.case(tenant("globex")) as run:
        assert agent("globex") == "Greet globex. Again."
        assert run.scope.mapping.shown("For globex") == "For <tenant>"
    call = run.ledger.entries[0].call
    assert call.messages[0].text == call.text == "Greet globex."


def test_the_rest_of_a_request_still_counts(office):
    with office.case(tenant("acme"), live=True):
        office.ask("Greet acme.")
    for text in ("Dismiss globex.", "Greet acme."):
        with office.case(tenant("globex")), pytest.raises(CallRefused, match="no recording"):
            office.ask(text)


def test_a_value_that_a_stream_splits_is_rewritten(office):
    office.provider.answer = lambda heard: stream(events(*heard.prompt))

    def listen(text):
        lines = office.chat(text, stream=True).text.split("\n\n")
        return "".join(json.loads(line[6:])["choices"][0]["delta"]["content"] for line in lines[:-3])

    with office.case(tenant("acme"), live=True):
        listen("Greet acme.")
    with office.case(tenant("globex")):
        assert listen("Greet globex.") == "Greet globex."


WAYS_TO_SEND = {
    "path": lambda name: {"path": f"/tenants/{name}/users"},
    "query": lambda name: {"params": {"of": name, "page": 2}},
    "header": lambda name: {"headers": {"x-tenant": name.encode("latin-1")}},
    "form": lambda name: {"data": {"of": name}},
    "json": lambda name: {"content": json.dumps({name: [name]})},
    "text": lambda name: {"content": f"of {name}"},
    "gzip": lambda name: {"content": gzip.compress(name.encode()), "headers": {"content-encoding": "gzip"}},
}


@pytest.mark.parametrize("way", WAYS_TO_SEND)
def test_a_rewrite_need_not_know_how_a_value_is_escaped(office, way):
    then, now = "acme", 'Müller & "Co"'
    office.provider.answer = lambda heard: Reply({"of": then}, headers={"x-tenant": then})
    with office.case(tenant(then, '"tenant"'), live=True):
        office.tool(**WAYS_TO_SEND[way](then))
    assert then not in office.stored()
    with office.case(tenant(now, '"tenant"')):
        reply = office.tool(**WAYS_TO_SEND[way](now))
    assert reply.json()["of"] == reply.headers["x-tenant"] == now


def test_several_rewrites_work_beside_paths_and_ids(office):
    def text(name, region, ticket):
        return f"{name} in {region}: see {office.root}/{name} for T-{ticket}"

    with office.case(tenant("project"), tenant("north", "<region>"), live=True, masks=[r"T-\d+"]):
        office.ask(text("project", "north", 12345))
    office.root = shutil.copytree(office.root, office.root.with_name("there"))
    with office.case(tenant("globex"), tenant("south", "<region>"), masks=[r"T-\d+"]) as run:
        assert office.ask(text("globex", "south", 67890)) == text("globex", "south", 67890)
        shown = run.scope.mapping.shown(text("globex", "south", 67890))
    assert shown == "<tenant> in <region>: see <project>/<tenant> for T-12345"


def test_cases_with_other_values_do_not_share_a_reply(office):
    office.provider.answer = lambda heard: f"{len(heard.prompt)} letters"
    for live in (True, False):
        for name in ("acme", "globex"):
            with office.case(tenant(name), live=live, name=name):
                assert office.ask(name) == f"{len(name)} letters"


def test_a_recording_from_before_the_rewrite_serves_as_it_did(office):
    with office.case(live=True):
        office.ask("Greet acme.")
    before = office.stored()
    for live in (False, True):
        with office.case(tenant("acme"), live=live):
            assert office.ask("Greet acme.") == "Greet acme."
    assert office.stored() == before


def test_each_case_has_a_rewrite_of_its_own(office):
    made = []

    def make():
        made.append(Tenant("acme"))
        return made[-1]

    for name in "ab":
        with office.case(make, live=True, name=name):
            office.ask(office.ask("acme"))
    assert len(made) == 2


def sign_in(office):
    """Gets a token, a cookie and a key, and sends each back."""
    token = office.tool("/login", json={"user": "ann"}).json()["access_token"]
    headers = {"authorization": f"Bearer {token}"}
    key = office.tool("/keys", json={"for": "reports"}, headers=headers).json()["api_key"]
    return office.tool("/reports", json={"note": key}, headers={"x-api-key": key}).json()


def service(heard):
    if heard.path == "/login":
        return Reply({"access_token": f"acme_{OPAQUE}"}, headers={"set-cookie": f"sid=acme{OPAQUE[::-1]}"})
    if heard.path == "/keys":
        return Reply({"api_key": f"acme_{OPAQUE.swapcase()}", "password": "acme-tiger"})
    return Reply({"reports": 3})


def test_a_rewrite_that_finds_nothing_changes_nothing_that_is_stored(office):
    def record(*rewrites):
        with office.case(*rewrites, live=True) as run:
            sign_in(office)
        client.cookies.clear()
        shutil.rmtree(office.root / "cassettes")
        takes = [(entry.key, entry.take) for entry in run.ledger.answered()]
        # The stand-in of the password is random, since it could be guessed.
        return [(key, take.issued, take.credentials, take.stand_ins[:1]) for key, take in takes]

    office.provider.answer = service
    assert record(tenant("globex")) == record()


@pytest.mark.parametrize("word", ["acme", "Lp4", "login", "token", "key", "password", "Bearer", "harness"])
def test_no_secret_is_stored_whichever_part_of_it_or_of_its_name_is_rewritten(office, word):
    seen = []

    class Watching(Tenant):
        def to_stored(self, text):
            seen.append(text)
            return super().to_stored(text)

    office.provider.answer = service
    with office.case(partial(Watching, word), live=True):
        sign_in(office)
        office.tool("/reports", json={"password": "acme-otter"})
    client.cookies.clear()
    for piece in (OPAQUE[-8:], OPAQUE[::-1][-8:], OPAQUE.swapcase()[-8:], "tiger", "otter"):
        assert piece not in office.stored() + "".join(seen)


def test_a_stand_in_that_holds_the_recorded_value_stays_whole(office):
    office.provider.answer = service
    for name, live in (("acme", True), ("globex", False)):
        with office.case(tenant(name), live=live):
            assert sign_in(office) == {"reports": 3}
        client.cookies.clear()


def test_a_secret_is_out_of_an_output_before_it_is_rewritten(office, monkeypatch):
    monkeypatch.setenv("DESK_API_KEY", f"acme-{OPAQUE}")
    with office.case(tenant("acme")) as run:
        shown = run.scope.mapping.shown(f"acme has acme-{OPAQUE}")
    assert shown == "<tenant> has harness-placeholder-credential"


def test_a_secret_that_a_rewrite_puts_in_is_scrubbed(office, monkeypatch):
    monkeypatch.setenv("DESK_API_KEY", OPAQUE)
    with office.case(tenant("acme", marker=OPAQUE), live=True):
        office.ask("Greet acme.")
    assert "Greet harness-placeholder" in office.stored() and OPAQUE not in office.stored()


@pytest.mark.parametrize("words", [["acme"], ["acme", "north"], ["is acme"], ["north now"]])
def test_a_text_that_proves_to_be_a_secret_later_is_swept_with_the_marker_in_it(office, words):
    key = f"acme-{OPAQUE}-north"
    rewrites = [tenant(word, f"<{number}>") for number, word in enumerate(words)]
    with office.case(*rewrites, live=True) as run:
        office.ask(f"It is {key} now")
        office.tool(json={}, headers={"authorization": f"Bearer {key}"})
    assert OPAQUE in office.stored()
    Sweep(run.recorder.cassettes, since=0).run()
    assert OPAQUE not in office.stored()
    with office.case(*rewrites):
        assert office.ask(f"It is {key} now").startswith("It ")


def test_a_rewritten_text_is_swept_where_only_another_process_knows_it_for_a_secret(office):
    key, command = f"acme-{OPAQUE}", Cassettes(Project.at(office.root))
    hearing = Hearing(command.scrubber.secrets)
    with office.case(live=True, name="sends it") as run:
        tell(hearing.address, run.recorder.cassettes.scrubber.secrets)
        office.tool(json={}, headers={"authorization": f"Bearer {key}"})
    with office.case(tenant("acme"), live=True, name="quotes it") as run:
        tell(hearing.address, run.recorder.cassettes.scrubber.secrets)
        office.ask(f"It is {key}")
    hearing.close(0)
    assert OPAQUE in office.stored()
    Sweep(command, since=0).run()
    assert OPAQUE not in office.stored()


@pytest.mark.parametrize(
    ("to_stored", "words"),
    [
        (lambda text: {}["name"], "raised KeyError: 'name'"),
        (lambda text: text.upper(), "must return a list of"),
        (lambda text: [(0, len(text) + 1, "")], "must return a list of"),
    ],
    ids=["raises", "gives a text", "goes past the end"],
)
def test_a_broken_rewrite_is_named_and_nothing_is_sent(office, to_stored, words):
    broken = type("Broken", (), {"to_stored": staticmethod(to_stored)})
    with office.case(broken, live=True) as run, pytest.raises(CallRefused):
        office.ask("Hello.")
    assert f"The rewrite Broken.to_stored {words}" in run.ledger.problems[0].message
    assert office.provider.heard == []


def test_each_case_keeps_its_reply_when_a_mask_is_added(office):
    office.provider.answer = lambda heard: f"{len(heard.prompt)} letters"
    for live, masks in ((True, []), (False, ["unrelated"])):
        for name in ("acme", "globex"):
            with office.case(tenant(name), live=live, name=name, masks=masks):
                assert office.ask(name) == f"{len(name)} letters"
