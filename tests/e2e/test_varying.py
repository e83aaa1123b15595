"""A case replays in any checkout, and one proof finds all that varies in it."""

import shutil

from tests.support.provider import Reply

CHILD = """
import subprocess, sys

def child(code):
    ask = '''
import json, os, time, urllib.request
def ask(text):
    body = json.dumps({"model": "gpt-4o-mini", "messages": [{"role": "user", "content": text}]}).encode()
    reply = urllib.request.urlopen(os.environ["OPENAI_BASE_URL"] + "/chat/completions", body)
    return json.load(reply)["choices"][0]["message"]["content"]
'''
    return subprocess.run([sys.executable, "-S", "-c", ask + code], capture_output=True, text=True).stdout
"""


def settings_in(said):
    return "\n".join(line.strip() for line in said.splitlines() if " = [" in line)


def test_a_childs_replayed_command_acts_on_the_copy_alone(project):
    first = project.root
    project.provider.answer = lambda heard: f"rm -rf {first}/build"
    project.cases("a")
    project.suite("""return child("print(said := ask('In ' + os.getcwd())); os.system(said)")""", top=CHILD)
    project.prepare()
    project.write("build/kept", "")
    project.root = shutil.copytree(first, first.with_name("copy"))
    assert project.check().cases["a"]["output"] == "rm -rf <project>/build\n"
    assert (first / "build").exists()
    assert not (project.root / "build").exists()


def test_temporary_folders_need_no_mask_and_the_names_beneath_them_count(project):
    project.provider.answer = lambda heard: heard.prompt
    project.cases(*(f"a name that pytest cuts short {n}" for n in range(3)))
    top = """
        @pytest.fixture(scope="session")
        def data(tmp_path_factory):
            return tmp_path_factory.mktemp("data")
    """
    body = """
        paths = [tmp_path / os.environ.get("NAME", "work"), data, tmp_path_factory.mktemp(request.node.name)]
        said = ask("|".join(map(str, paths)))
        assert said.split("|") == list(map(str, paths))
        return said
    """
    project.suite(body, top=top, head="def demo(case, tmp_path, data, tmp_path_factory, request)")
    project.prepare()
    assert set(project.outputs().values()) == {"<tmp>/tmp_path/work|<tmp>/data.data|<tmp>/test"}
    project.pytest("-n", "2", "--basetemp=inside")
    assert "mask" not in project.check(env={"NAME": "secrets/prod"}, code=3).stderr


AGENT = """
import datetime, random, secrets, uuid
from urllib.parse import quote

def agent(name):
    now, ticket, history = datetime.datetime.now(), str(uuid.uuid4()), []
    results = [
        f"Hello, {name}",
        f"HEAD is now at {secrets.token_hex(4)[:6]}f Fix",
        f"3 passed in {random.random():.6f}s",
        f"a.py changed {now:%b %d}",
        f"GET /logs?since={quote(now.isoformat())}",
        *["Nothing new"] * 3,
        f"Made ticket {ticket}",
    ]
    for result in results:
        history.append({"role": "user", "content": result})
        said = ask("", messages=history, seed=random.getrandbits(28))
    return said, ask("open" if ticket in said else "no such ticket")
"""


def test_one_proof_gives_the_settings_for_all_that_varies(project):
    project.provider.answer = lambda heard: heard.prompt if "ticket" in heard.prompt else "Go on."
    project.suite("return agent(case.input)", top=AGENT)
    said = project.record(code=3).stdout
    heard = len(project.provider.heard)
    assert settings_in(said).count("(?<=") == 5
    assert 'ignore_fields = ["seed"]' in said
    assert "Even so" not in said
    project.settings(settings_in(said))
    assert "harness record demo" in project.accept(code=3).stdout
    project.record()
    project.accept()
    project.check()
    assert len(project.provider.heard) == heard


def test_the_proof_of_a_rebuild_sets_each_request_against_its_own_cases(project):
    project.cases("a", "b")
    project.suite("return ask(f'Old words for {case.input}')[:3]")
    project.prepare()
    project.suite("return ask(f'New words for {case.input} at {time.time()}')[:3]")
    lines = project.harness("rebuild", "demo", code=3).stdout.splitlines()
    edits = [line.split()[:5] for line in lines if " words for " in line.lower() and "mask" not in line]
    assert edits
    assert all(
        old[1:] == new[1:] and old[1] == "New" for old, new in zip(edits[::2], edits[1::2], strict=True)
    )


def test_a_suites_own_mask_holds_through_rebuild_accept_and_prune(project):
    project.cases("a")
    project.provider.answer = lambda heard: heard.prompt
    project.suite("return ask(f'Run {uuid.uuid4()}')", top="import uuid")
    project.record_once()
    project.edit("tests/test_demo.py", "metrics=", "mask=['(?<=Run ).{36}'], metrics=")
    project.harness("rebuild", "demo", "--fresh")
    project.accept()
    assert len(project.recordings()) == 1
    assert "0 unused" in project.harness("prune").stdout


def test_record_warns_of_todays_date_in_a_childs_request(project):
    project.cases("a")
    project.suite("""child("ask(time.strftime('Date: %m/%d/%Y'))")""", top=CHILD)
    [warning] = project.record_once().warnings
    assert r"mask = ['(?<=\bDate: )\d\d?/\d\d?/\d{4}']" in warning


def test_the_proof_names_a_lazy_download_and_the_fields_of_a_large_state(project):
    project.provider.answer = lambda heard: Reply({}) if heard.method == "GET" else "fine"
    project.cases("a", "b", "c")
    top = "import functools, uuid\nprices = functools.cache(lambda: client.get(URL + '/prices.json'))"
    body = """
        prices()
        return {"messages": [{"id": str(uuid.uuid4()), "content": ask(case.input) * 30_000} for _ in "ab"]}
    """
    project.suite(body, top=top)
    said = project.record(code=3).stdout
    assert (
        f"a, c:\n    GET {project.provider.url}/v1/chat/completions/prices.json is sent by whichever case"
        in said
    )
    assert "All that vary: output.messages[].id." in said


def test_a_mask_that_would_hide_another_suites_text_is_offered_to_its_own_suite(project):
    project.cases("a")
    project.suite("return ask(f'Date: {datetime.date.today()}')[:1]", top="import datetime")
    other = """
        import harness
        from app import ask

        @harness.suite(cases=[harness.Case(id="x", input="")])
        def policy(case):
            return ask("Cutoff Date: 2024-03-01")
    """
    project.write("tests/test_other.py", other)
    said = project.record(code=3).stdout
    assert r"mask=[r'(?<=\bDate: )\d{4}-\d\d-\d\d']" in said
    assert "could hide text in policy" in said
    assert not settings_in(said)


def test_thinking_whose_signature_no_longer_holds_is_asked_again_for_each_variant(project):
    def answer(heard):
        first, *later = heard.json["messages"]
        if later and later[0]["content"][0]["signature"] != first["content"].encode().hex():
            error = {"type": "invalid_request_error", "message": "Invalid `signature` in `thinking` block"}
            return Reply({"type": "error", "error": error}, 400)
        thought = {"type": "thinking", "thinking": "Hm.", "signature": first["content"].encode().hex()}
        content = [thought, {"type": "text", "text": "Done."}]
        return Reply({"type": "message", "role": "assistant", "content": content, "stop_reason": "end_turn"})

    body = """
        messages = []
        for text in (f"Work in {tmp_path}", words):
            messages.append({"role": "user", "content": text})
            sent = {"model": "claude-sonnet-4-5", "max_tokens": 9, "messages": messages}
            reply = client.post(os.environ["OPENAI_BASE_URL"] + "/messages", json=sent).json()
            messages.append({"role": "assistant", "content": reply["content"]})
        return reply["content"][1]["text"]
    """
    project.provider.answer = answer
    project.cases("a")
    variants = "variants={'x': {'words': 'Go.'}, 'y': {'words': 'Stop.'}}"
    project.suite(body, head="def demo(case, tmp_path, words)", options=variants)
    assert "ask the model again: demo.y a" in project.record().stderr
    project.edit("tests/test_demo.py", "Stop.", "Go.")
    project.harness("rebuild", "demo", "--fresh")
    project.accept()
    project.check()
