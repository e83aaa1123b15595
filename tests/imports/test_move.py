"""`harness import` with no arguments, on projects that vcrpy's own plugins have recorded."""

import gzip
import json
import socket

import pytest

from tests.imports.vcr_project import (
    PETS,
    change_marker,
    one_after_another,
    outcomes,
    record_with_vcrpy,
    section,
)
from tests.support.project import KEY
from tests.support.provider import Reply, completion


@pytest.mark.parametrize("plugin", ["recording", "vcr"])
def test_each_test_keeps_its_own_replies_and_their_number(project, plugin):
    project.provider.answer = one_after_another("cat", "dog", "heads", "tails")
    record_with_vcrpy(project, plugin, PETS)
    project.edit("tests/test_old.py", '["a", "b", "c"]', '["a"]')
    project.edit("tests/test_old.py", "the old way", "the new way")
    cassettes = project.files("tests/cassettes")

    report = project.harness("import").stdout
    assert "Moved 5 tests, with 8 calls" in report
    assert "3 of 5 pass" in report
    assert section(report, "Stale").endswith("\n  tests/test_old.py::test_edited")
    assert "test_steps: It made 1 call, and 3" in section(report, "These fail for another reason")
    assert section(report, "One edit remains").endswith("`pytest.mark.replay`, in:\n  tests/test_old.py\n")
    assert project.files("tests/cassettes") == cassettes
    assert not (project.root / "baselines").exists()

    moved = project.files("cassettes")
    assert "Moved 0 tests" in project.harness("import").stdout
    assert project.files("cassettes") == moved

    change_marker(project)
    found, text = outcomes(project)
    assert [name for name in found if found[name] == "failed"] == ["test_steps", "test_edited"]
    assert "- Sum up the old way" in text
    assert "+ Sum up the new way" in text

    project.edit("tests/test_old.py", '["a"]', '["a", "b", "c"]')
    project.edit("tests/test_old.py", "the new way", "the old way")
    project.record_once()
    project.pytest()
    assert not project.provider.heard


def test_a_bare_use_cassette_moves_with_its_wide_fixture_and_shared_cassette(project):
    tests = """
        @pytest.fixture(scope="module")
        def greeting():
            with vcrpy.use_cassette("old/greeting.yaml"):
                return ask("hello")

        @vcrpy.use_cassette("old/one.yaml", record_mode="all")
        def test_one(greeting):
            assert (greeting, ask("one")) == ("HELLO", "ONE")

        @pytest.mark.parametrize("word", ["x", "y"])
        def test_shared(word):
            with vcrpy.use_cassette("old/shared.yaml", record_mode="new_episodes", match_on=["body"]):
                assert ask(word) == word.upper()
    """
    record_with_vcrpy(project, None, tests)
    cassettes = project.files("old")
    report = project.harness("import").stdout
    assert "3 of 3 pass" in report
    assert section(report, "These call vcrpy's `use_cassette`").count("tests/test_old.py::") == 2
    assert "::test_shared[x]: 1 of the 2 calls in old/shared.yaml" in section(report, "These share")
    assert "One edit remains" not in report
    assert project.files("old") == cassettes

    moved = """
        import pytest
        from app import *

        pytestmark = pytest.mark.replay

        @pytest.fixture(scope="module")
        def greeting():
            return ask("hello")

        def test_one(greeting):
            assert (greeting, ask("one")) == ("HELLO", "ONE")

        @pytest.mark.parametrize("word", ["x", "y"])
        def test_shared(word):
            assert ask(word) == word.upper()
    """
    project.write("tests/test_old.py", moved)
    project.pytest()
    assert not project.provider.heard


def test_the_projects_filters_cause_no_miss_and_its_matchers_hide_no_edit(project):
    conftest = """
        import pytest

        def hide(request):
            request.body = request.body.replace(b"Ada Lovelace", b"NAME")
            return request

        @pytest.fixture
        def vcr_config():
            return {
                "before_record_request": hide,
                "filter_headers": ["authorization", "x-tenant"],
                "match_on": ["uri", "body"],
                "record_mode": "rewrite",
            }
    """
    tests = """
        @pytest.mark.vcr
        def test_filtered():
            client.post(URL, json=payload("Greet Ada Lovelace"), headers={"x-tenant": "7"})

        @pytest.mark.vcr
        def test_swallows():
            try:
                ask("the old prompt")
            except Exception:
                pass

        @pytest.mark.vcr
        def test_counts(vcr):
            ask("count")
            assert len(vcr) == 1
    """
    record_with_vcrpy(project, "recording", tests, conftest=conftest)
    project.settings('ignore_headers = ["x-tenant"]')
    project.edit("tests/test_old.py", "old prompt", "new prompt")
    project.provider.close()  # a stale request is not taken for one that is meant to be refused
    cassettes = project.files("tests/cassettes")
    report = project.harness("import").stdout
    assert project.files("tests/cassettes") == cassettes
    assert section(report, "These tests' cassettes lack").endswith(":\n  tests/test_old.py::test_filtered")
    assert section(report, "These ask for vcrpy's").endswith(":\n  tests/test_old.py::test_counts")
    change_marker(project)
    found, text = outcomes(project, "-k", "not counts")
    assert found == {"test_filtered": "passed", "test_swallows": "failed"}
    assert "- the old prompt" in text


def test_a_temporary_path_needs_nothing_and_an_id_needs_the_mask_that_is_offered(project):
    tests = """
        @pytest.mark.vcr
        def test_path(tmp_path):
            ask(f"Read {tmp_path}/notes.txt")

        @pytest.mark.vcr
        def test_id():
            ask(f"Ticket {uuid.uuid4()} is open")
    """
    record_with_vcrpy(project, "recording", tests)
    report = project.harness("import").stdout
    assert section(report, "These send a value that varies").endswith(":\n  tests/test_old.py::test_id")
    moved = project.files("cassettes")
    project.harness("import")
    assert project.files("cassettes") == moved
    [mask] = [line for line in report.splitlines() if line.strip().startswith("mask = ")]
    project.settings(mask.strip())
    change_marker(project)
    project.pytest()


def test_effects_keep_their_order_heads_and_packing_and_no_secret_comes_in(project):
    late, issued = "sk-late-9f8e7d6c5b4a39281706", "tok9a8b7c6d5e4f3a2b1c0d9e8f"
    cookie = "c00k1e5f4e3d2c1b0a9f8e7d"

    def answer(heard):
        if heard.path == "/oauth/token":
            return Reply({"access_token": issued, "token_type": "bearer"})
        if heard.path == "/packed":
            return Reply(gzip.compress(b"unpacked"), headers={"content-encoding": "gzip"})
        if heard.path.startswith("/notes"):
            return Reply({"seen": len(project.provider.heard)})
        headers = {"set-cookie": f"session={cookie}", "openai-organization": "org-of-the-user"}
        return Reply(completion(f"Your keys are {KEY} and {late}").body, headers=headers)

    tests = """
        import gzip, urllib.request, requests
        BASE = URL.partition("/v1")[0]

        @pytest.mark.vcr
        def test_early():
            ask("What are my keys?")

        @pytest.mark.vcr
        def test_effects():
            token = requests.post(BASE + "/oauth/token", data={"grant_type": "client_credentials"}).json()
            headers = {"authorization": "Bearer " + token["access_token"]}
            before = requests.get(BASE + "/notes", headers=headers).json()
            requests.post(BASE + "/notes", json={"text": "a"}, headers=headers)
            assert requests.get(BASE + "/notes", headers=headers).json()["seen"] == before["seen"] + 2
            assert gzip.decompress(urllib.request.urlopen(BASE + "/packed").read()) == b"unpacked"

        @pytest.mark.vcr
        def test_late():
            client.post(URL, json=payload("hi"), headers={"x-api-key": os.environ.get("LATE", "none")})
    """
    project.provider.answer = answer
    project.env["LATE"] = late
    record_with_vcrpy(project, "recording", tests)
    del project.env["LATE"]
    assert "3 of 3 pass" in project.harness("import").stdout
    written = b"".join((project.files("cassettes") | project.files(".harness")).values())
    assert [secret for secret in (KEY, late, issued, cookie, "org-of") if secret.encode() in written] == []
    change_marker(project)
    project.edit("tests/test_old.py", 'requests.post(BASE + "/notes"', 'dict(url=BASE + "/notes"')
    assert outcomes(project)[0]["test_effects"] == "failed"
    assert not project.provider.heard


def test_a_test_that_expects_a_refused_connection_moves(project):
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        url = f"http://127.0.0.1:{closed.getsockname()[1]}"
        tests = f"""
            import openai

            @pytest.mark.vcr
            def test_refused():
                sdk = openai.OpenAI(base_url="{url}", max_retries=1)
                with pytest.raises(openai.APIConnectionError):
                    sdk.chat.completions.create(**payload("hi"))
        """
        record_with_vcrpy(project, "vcr", tests)
        never_recorded = f"@pytest.mark.vcr\ndef test_new(): client.get('{url}')"
        project.edit("tests/test_old.py", "import openai", "import openai\n" + never_recorded)
        report = project.harness("import").stdout
    assert "Moved 1 test, with 2 calls" in report
    assert section(report, "These pass on a refused").endswith(":\n  tests/test_old.py::test_refused")
    assert not project.recordings("test_new")
    change_marker(project)
    assert outcomes(project)[0] == {"test_refused": "passed", "test_new": "failed"}


def test_a_recorded_test_is_left_alone_and_a_damaged_cassette_stops_only_its_own(project):
    project.provider.answer = one_after_another("cat", "dog", "heads", "tails", "A", "B", "C", "old", "new")
    record_with_vcrpy(project, "recording", PETS)
    project.edit("tests/test_old.py", "vcr\ndef test_edited", "replay\ndef test_edited")
    project.record_once()
    project.edit("tests/test_old.py", "replay\ndef test_edited", "vcr\ndef test_edited")
    recorded = project.files("cassettes/test_edited")
    project.write("tests/cassettes/test_old/test_twice.yaml", "interactions: [")

    report = project.harness("import", code=1).stdout
    assert "Moved 3 tests, with 5 calls, into cassettes/. Left 1 alone" in report
    assert "test_twice.yaml" in section(report, "Not moved")
    assert project.files("cassettes/test_edited") == recorded
    assert not (project.root / "cassettes/test_twice").exists()


def test_paths_narrow_it_and_a_cassette_that_was_recorded_again_is_taken_in(project):
    project.provider.answer = one_after_another("cat", "dog", "heads", "tails")
    record_with_vcrpy(project, "recording", PETS)
    project.edit("tests/test_old.py", "the old way", "the new way")
    assert "0 of 1 pass" in project.harness("import", "tests/test_old.py::test_edited").stdout
    project.pytest("-k", "edited", "--record-mode=rewrite")
    assert "1 of 1 pass" in project.harness("import", "tests/test_old.py::test_edited").stdout
    assert sorted(path.name for path in (project.root / "cassettes").iterdir()) == [
        "_credentials",
        "test_edited",
    ]


def test_a_run_that_dies_leaves_nothing(project):
    tests = """
        @pytest.mark.vcr
        def test_first():
            ask("a")

        @pytest.mark.vcr
        def test_dies(request):
            ask("b")
            if request.node.get_closest_marker("replay"):
                os._exit(9)
    """
    record_with_vcrpy(project, "recording", tests)
    assert "pytest crashed" in project.harness("import", code=3).stderr
    assert not (project.root / "cassettes").exists()


def test_mistakes_are_named(project):
    project.write("old.yaml", json.dumps({"interactions": []}))
    project.write("tests/test_plain.py", "def test_plain(): pass")
    assert "harness import old.yaml --suite NAME" in project.harness("import", "old.yaml", code=2).stderr
    assert "leave --suite out" in project.harness("import", "--suite", "demo", code=2).stderr
    assert "vcrpy" in project.harness("import", code=2).stderr


def test_requests_keep_their_replies_in_any_order_and_an_edited_header_is_stale(project):
    tests = """
        import asyncio, aiohttp, requests
        WORDS = ["a", "b", "c"]

        @pytest.mark.vcr
        def test_reordered():
            for word in WORDS:
                answer = ask(word)
                assert answer == word.upper() or not os.environ.get("MOVED")

        @pytest.mark.vcr(match_on=["uri", "raw_body"])
        def test_empty_body():
            assert requests.get(URL.replace("chat/completions", "status")).text == "up"

        @pytest.mark.vcr
        def test_aiohttp():
            async def main():
                async with aiohttp.ClientSession() as session, session.post(URL, json=payload("hi")) as reply:
                    return await reply.json()
            assert asyncio.run(main())["choices"][0]["message"]["content"] == "HI"

        @pytest.mark.vcr
        def test_new_beta():
            client.post(URL, json=payload("hi"), headers={"x-none": "1"})

        @pytest.mark.vcr(match_on=["uri", "headers"], filter_headers=["authorization"])
        def test_new_header():
            client.post(URL, json=payload("hi"), headers={})
    """
    project.provider.answer = lambda heard: heard.prompt.upper() if heard.body else Reply(b"up")
    record_with_vcrpy(project, "recording", tests)
    project.edit("tests/test_old.py", '["a", "b", "c"]', '["c", "a", "b"]')
    project.edit("tests/test_old.py", '"x-none": "1"', '"x-none": "1", "openai-beta": "new"')
    project.edit("tests/test_old.py", "headers={}", 'headers={"x-tenant": "7"}')
    project.harness("import")
    change_marker(project)
    project.env["MOVED"] = "1"
    found, _ = outcomes(project)
    assert [name for name in found if found[name] == "failed"] == ["test_new_beta", "test_new_header"]
    assert len(found) == 5


def test_a_download_is_kept_for_all_and_telemetry_is_no_call(project):
    tests = """
        @pytest.mark.vcr
        def test_counts_tokens():
            assert client.get(URL.replace("chat/completions", "base.tiktoken")).text == "words"
            ask("hi")
            exporter = {"user-agent": "OTel-OTLP-Exporter-Python/1.0"}
            client.post(URL.replace("chat/completions", "traces"), content=b"spans", headers=exporter)
    """
    project.provider.answer = lambda heard: "HI" if "chat" in heard.path else Reply(b"words")
    record_with_vcrpy(project, "recording", tests)
    report = project.harness("import").stdout
    assert "Moved 1 test, with 1 call," in report
    assert "1 of 1 pass" in report
    assert len(project.recordings("_shared")) == 1


def test_a_call_lost_anywhere_fails_and_a_moved_test_outlives_its_files_name(project):
    tests = """
        @pytest.mark.vcr
        def test_lost():
            ask("draft"); ask("check"); ask("final")

        @pytest.mark.vcr
        def test_whole():
            ask("draft")
    """
    record_with_vcrpy(project, "recording", tests)
    project.edit("tests/test_old.py", 'ask("check"); ', "")

    project.harness("import")
    change_marker(project)

    found, text = outcomes(project)
    assert found == {"test_lost": "failed", "test_whole": "passed"}
    assert "It made 2 calls, and 3" in text
    (project.root / "tests/test_old.py").rename(project.root / "tests/test_new.py")
    assert outcomes(project)[0]["test_whole"] == "passed"


OTHER_TEST = """
@pytest.mark.replay
def test_turns():
    assert ask("first") == "a"
"""


def test_a_second_import_takes_a_cassette_that_was_recorded_again_whole(project):
    tests = """
        @pytest.mark.vcr
        def test_turns():
            assert ask(ask("first") + " old") == os.environ.get("LAST", "b")
    """
    project.provider.answer = one_after_another("a", "b", "c", "d")
    record_with_vcrpy(project, "recording", tests)
    project.edit("tests/test_old.py", " old", " new")
    assert "0 of 1 pass" in project.harness("import").stdout
    project.env["LAST"] = "d"
    project.pytest("--record-mode=rewrite")

    project.write("tests/test_other.py", "from app import *\nimport pytest\n" + OTHER_TEST)
    project.record_once()

    assert "1 of 1 pass" in project.harness("import").stdout
    project.pytest("tests/test_other.py")


def test_what_the_projects_header_filter_hid_stays_hidden_and_a_date_is_listed(project):
    tests = """
        import datetime

        @pytest.mark.vcr(filter_headers=["x-passcode", "x-user"])
        def test_headers():
            headers = {"x-passcode": os.environ["PASSCODE"], "x-user": "ann77@example.com"}
            client.post(URL, json=payload("hello"), headers=headers).raise_for_status()
            client.post(URL.partition("/v1")[0] + "/oauth/token", data={"grant_type": "x"}, headers=headers)

        @pytest.mark.vcr
        def test_date():
            ask(f"Today is {datetime.date.today() - datetime.timedelta(int(os.environ['AGO']))}")
    """
    token = Reply({"access_token": "Zq81mX02kLp93nV74bC5"})
    project.provider.answer = lambda heard: token if "oauth" in heard.path else "fine"
    project.env |= {"PASSCODE": "open-sesame-4711", "AGO": "9"}
    record_with_vcrpy(project, "recording", tests)
    project.env["AGO"] = "0"

    line = 'ignore_headers = ["x-passcode", "x-user"]'
    assert line in project.harness("import", code=2).stderr
    assert not (project.root / "cassettes").exists()
    project.settings(line)
    report = project.harness("import").stdout

    assert section(report, "These send a value that varies").endswith("::test_date")
    written = b"".join(project.files("cassettes").values())
    assert b"sesame" not in written
    assert b"ann77" not in written
    change_marker(project)
    project.pytest(env={"PASSCODE": "another"})


def test_a_moved_project_gets_the_key_variable_that_it_sent_and_no_other(project):
    tests = """
        @pytest.mark.vcr
        def test_key():
            keys = {name: key for name, key in dict(os.environ).items() if name.startswith(("GEM", "GOO"))}
            assert list(keys) == ["GOOGLE_API_KEY"]
            client.post(URL, json=payload("hi"), headers={"x-goog-api-key": keys.popitem()[1]})
    """
    project.env["GOOGLE_API_KEY"] = "q8Zr2LmN4vXy01aB"
    record_with_vcrpy(project, "recording", tests)
    project.harness("import")
    change_marker(project)
    del project.env["GOOGLE_API_KEY"]

    project.pytest()
