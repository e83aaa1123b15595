"""The project's root and temporary folders are markers in a recording, and this run's folders in a replay."""

import gzip
import json
import shutil
import subprocess
from pathlib import Path
from urllib.parse import quote

import httpx
import pytest

from harness.errors import CallRefused
from harness.models import Request
from harness.recording.closing.plain_root import root_warnings
from harness.rewrite.paths import PROJECT, TEMP, Folders, Paths
from harness.rewrite.substitution import edit_text
from tests.support.in_process import hooks_in_place, running
from tests.support.provider import Reply, events, stream

client = httpx.Client(verify=False)


def chat(provider, text, **fields):
    body = {"model": "gpt-4o-mini", "messages": [{"role": "user", "content": text}], **fields}
    return client.post(f"{provider.url}/v1/chat/completions", json=body)


def answer(provider, text):
    return chat(provider, text).json()["choices"][0]["message"]["content"]


def deltas(response):
    lines = [line.removeprefix("data: ") for line in response.text.split("\n\n") if "{" in line]
    return [json.loads(line)["choices"][0]["delta"] for line in lines]


def stored(root):
    return "".join(path.read_text() for path in (root / "cassettes").rglob("*.json"))


@pytest.fixture
def here(tmp_path):
    (tmp_path / "here").mkdir()
    return tmp_path / "here"


def copy(root, name="thére"):
    return Path(shutil.copytree(root, root.with_name(name)))


def test_a_stream_that_spells_out_the_root_replays_with_the_copys(here, provider):
    provider.answer = lambda heard: stream(events(*f"rm -rf {here}/build"))
    with running(here, live=True):
        chat(provider, f"Clean up {here}.", stream=True)
    with running(there := copy(here)):
        reply = chat(provider, f"Clean up {there}.", stream=True)
    assert "".join(delta.get("content", "") for delta in deltas(reply)) == f"rm -rf {there}/build"
    assert str(here) not in stored(here)


def test_an_unquoted_command_acts_on_a_copy_whose_path_has_a_space_and_on_nothing_else(here, provider):
    def clean_up(root):
        (root / "build").mkdir()
        subprocess.run(command := answer(provider, f"Clean up {root}."), shell=True, check=True)
        assert not (root / "build").exists()
        return answer(provider, f"I ran {command}")

    provider.answer = lambda heard: f"rm -rf {here}/build" if "Clean" in heard.prompt else "Good."
    with running(here, live=True):
        clean_up(here)
    with running(there := copy(here, "here too")):
        assert clean_up(there) == "Good."
    assert here.is_dir()


def test_a_model_that_saw_a_space_is_replayed_with_the_folders_own_name(tmp_path, provider):
    (root := tmp_path / "my app").mkdir()
    provider.answer = lambda heard: f"ls '{root}'"
    for live in (True, False):
        with running(root, live=live):
            assert answer(provider, "List it.") == f"ls '{root}'"


@pytest.mark.parametrize("slash", ["/", "\\/"])
def test_streamed_arguments_stay_json_whatever_the_root_holds(here, provider, slash):
    def event(piece):
        delta = {"tool_calls": [{"index": 0, "function": {"arguments": piece}}]}
        return f"data: {json.dumps({'choices': [{'index': 0, 'delta': delta}]})}\n\n".encode()

    arguments = json.dumps({"file": f"{here}/src"}).replace("/", slash)
    provider.answer = lambda heard: stream(map(event, arguments))
    with running(here, live=True):
        chat(provider, "The request names no folder.", stream=True)
    with running(there := copy(here, 'a "b"')):
        reply = chat(provider, "The request names no folder.", stream=True)
    pieces = [delta["tool_calls"][0]["function"]["arguments"] for delta in deltas(reply)]
    assert json.loads("".join(pieces)) == {"file": f"{there}/src"}


def test_an_effect_is_mapped_in_its_url_headers_and_body(here, provider):
    def facts(root):
        return {str(root): root.as_uri(), "link": f"/open?path={quote(str(root / 'a'), safe='')}"}

    def send(root):
        headers = {"x-folder": quote(str(root)), "content-encoding": "gzip"}
        body = gzip.compress(json.dumps(facts(root)).encode())
        return client.post(provider.url, params={"in": str(root)}, headers=headers, content=body)

    provider.answer = lambda heard: Reply(facts(here), headers={"x-made": f"{here}/a"})
    with running(here, live=True):
        send(here)
    with running(there := copy(here, "there too")):
        reply = send(there)
    assert (reply.json(), reply.headers["x-made"]) == (facts(there), f"{there}/a")


def test_the_names_beneath_the_root_still_count(here, provider):
    with running(here, live=True):
        answer(provider, f"Read {here}/work")
    with running(here), pytest.raises(CallRefused, match="no recording"):
        answer(provider, f"Read {here}/secrets/prod")


def test_recording_goes_on_at_another_root(here, provider):
    provider.answer = lambda heard: f"Done: {heard.prompt}"

    def turns(root, count):
        said = f"See {root}/a"
        for _ in range(count):
            said = answer(provider, said)
        return said

    with running(here, live=True):
        turns(here, 1)
    with running(there := copy(here), live=True):
        turns(there, 2)
    assert [heard.prompt for heard in provider.heard] == [f"See {here}/a", f"Done: See {there}/a"]
    with running(third := copy(there, "third")):
        assert turns(third, 2) == f"Done: Done: See {third}/a"


def test_writes_stay_in_step_and_keep_their_digests_at_another_root(here, provider):
    provider.answer = lambda heard: Reply(heard.json)

    def write(root, live):
        with running(root, live=live) as run:
            for name in "ab":
                client.post(provider.url, json={"path": f"{root}/{name}"})
        effects = run.scope.effects
        return effects.out_of_step, effects.write_order, [(e.name, e.digest) for e in run.ledger.entries]

    assert write(here, live=True) == write(copy(here), live=False)


def test_a_recording_with_a_plain_path_serves_where_it_did(here, provider, monkeypatch):
    provider.answer = lambda heard: Reply(heard.json)

    def write():
        return [client.post(provider.url, json={"path": f"{here}/{name}"}).json() for name in "ab"]

    with monkeypatch.context() as unmapped:
        unmapped.setattr(Paths, "to_stored", lambda *_, **__: [])
        with running(here, live=True):
            recorded = write()
    assert str(here) in stored(here)
    for live in (False, True):
        with running(here, live=live) as run:
            assert write() == recorded
        assert not run.scope.effects.out_of_step
    assert len(provider.heard) == 2


@pytest.mark.parametrize(("folders", "calls"), [("ab", 2), ("aa", 1)])
def test_cases_share_a_reply_only_if_their_temporary_folder_was_the_same(here, provider, folders, calls):
    with hooks_in_place(here, live=True) as run:
        run.recorder.cassettes.folders.add(TEMP, here / "temp")
        for number, name in enumerate(folders):
            run.recorder.cassettes.folders.add(f"{TEMP}/tmp_path", here / "temp" / name)
            with run.case(str(number)):
                answer(provider, f"List {here}/temp/{name}")
    assert len(provider.heard) == calls


def test_the_calls_that_are_diagnosed_hold_what_the_app_saw(here, provider):
    provider.answer = lambda heard: heard.prompt
    with running(here, live=True) as run:
        answer(provider, str(here))
    [call] = [entry.call for entry in run.ledger.entries]
    assert call.messages[0].text == call.text == str(here)


def marked(root, text):
    return edit_text(text, Paths(Folders(Path(root))).to_stored)


@pytest.mark.parametrize(
    "text",
    ["/srv/app2/a", "/srv/app-old", "/srv/app.bak", "/mnt/srv/app", "./srv/app", "http://h/srv/app"],
)
def test_another_path_that_holds_the_root_is_left_alone(text):
    assert marked("/srv/app", text) == text


@pytest.mark.parametrize(
    "text",
    ["in @.", "'@/a'", "cc -I@", "file://@", "\\n@", "\x1b[32m@", "在@中", "A=@:@", "${A:-@/a}", "So...@"],
)
def test_the_root_is_found_beside_other_text(text):
    assert marked("/srv/app", text.replace("@", "/srv/app")) == text.replace("@", PROJECT)


def test_the_top_folder_is_no_root_to_map():
    request = Request("POST", "http://h/", {}, b"/ /usr")
    assert Paths(Folders(Path("/"))).portable(request) is request


def test_under_a_short_root_a_route_is_told_from_a_file():
    paths = Paths(Folders(Path("/usr")))
    asked = edit_text("In /usr, see /usr/bin/x, /usr/login and http://usr/bin", paths.to_stored)
    assert asked == f"In {PROJECT}, see {PROJECT}/bin/x, /usr/login and http://usr/bin"
    said = edit_text("Write /usr/new.py for /usr/login", lambda text: paths.to_stored(text, in_reply=True))
    assert said == f"Write {PROJECT}/new.py for /usr/login"


def test_a_root_is_known_by_the_link_that_the_shell_came_through(here, monkeypatch):
    (link := here.with_name("link")).symlink_to(here)
    monkeypatch.setenv("PWD", str(link / "src"))
    assert marked(here, f"{link}/a {here}/a") == f"{PROJECT}/a {PROJECT}/a"


def test_the_innermost_folder_gives_the_marker():
    folders = Folders(Path("/var/base/project"))
    folders.add(TEMP, Path("/var/base"))
    assert Paths(folders).shown("/var/base/project/a /var/base/b") == "<project>/a <tmp>/b"


def test_a_short_root_is_found_as_a_shells_default():
    assert marked("/usr", "${A:-/usr/bin} my-/usr/bin") == f"${{A:-{PROJECT}/bin}} my-/usr/bin"


@pytest.mark.parametrize("name", ["my copy", "my copies/app"])
@pytest.mark.parametrize("command", ["@/show.sh @/found", "find @ -name found"])
def test_a_command_works_through_the_link_and_its_output_is_mapped_back(here, provider, name, command):
    def run(root):
        said = answer(provider, f"Look in {root}")
        output = subprocess.run(said, shell=True, check=True, capture_output=True, text=True).stdout
        return answer(provider, f"{said} gave {output}")

    (here / "found").touch()
    (here / "show.sh").write_text('#!/bin/sh\nls "$1"')
    (here / "show.sh").chmod(0o755)
    provider.answer = lambda heard: "Good." if "gave" in heard.prompt else command.replace("@", str(here))
    with running(here, live=True):
        run(here)
    with running(shutil.copytree(here, here.parent / name)):
        assert run(here.parent / name) == "Good."


@pytest.mark.parametrize(("path", "count"), [("@.bak/a", 1), ("@/a", 0)])
def test_record_warns_of_a_reply_that_still_holds_the_root(here, provider, path, count):
    provider.answer = lambda heard: stream(events(*f"ls {path}".replace("@", str(here))))
    with running(here, live=True) as run:
        chat(provider, "List it.", stream=True)
    assert [f"holds {here}.bak/a as" in each for each in root_warnings(run.ledger)] == [True] * count
