import json
import os
import subprocess
import sys
import time
from pathlib import Path

import pytest

from tests.support.project import KEY
from tests.support.provider import completion, failure
from tests.support.vcr_project import VcrProject, statuses

OPENERS = ["recording", "vcr", "bare"]


@pytest.mark.parametrize("opener", OPENERS)
def test_stale_tests_are_grouped_by_their_edit_and_the_command_records_them_again(project, opener):
    app = VcrProject(project, opener)
    app.write(
        test_cat='assert ask("cat", max_tokens=10) == "CAT"',
        test_dog='assert ask("dog", max_tokens=20) == "DOG"',
        test_owl='assert ask("an owl at night") == "AN OWL AT NIGHT"',
        test_same='assert ask("same") == "SAME"',
    )
    app.record()
    project.edit("tests/test_app.py", "max_tokens=", "max_tokens=5")
    project.edit("tests/test_app.py", 'ask("an owl at night") == "AN OWL AT NIGHT"', 'ask("an owl at noon")')

    audit = app.audit(code=1)

    assert statuses(audit) == {
        "test_cat": "stale",
        "test_dog": "stale",
        "test_owl": "stale",
        "test_same": "exact",
    }
    groups = [
        (len(g["tests"]), *((e["path"], e["before"], e["after"]) for e in g["edits"]))
        for g in audit["groups"]
    ]
    assert groups == [
        (2, ("max_tokens", "10", "510")),
        (1, ("messages[1].content", "an owl at night", "an owl at noon")),
    ]
    env = project.env | {"PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"}
    env["PYTHONPATH"] += f"{os.pathsep}{project.root}"
    subprocess.run(audit["record_again"]["command"], shell=True, cwd=project.root, env=env, check=True)
    assert len(project.provider.heard) == 4 + 3
    assert set(statuses(app.audit(code=0)).values()) == {"exact"}


def test_one_screen_markdown_and_json_say_the_same_also_with_workers(project):
    app = VcrProject(project)
    replies = {"down": failure(503), "long": completion("It was", finish="length")}
    project.provider.answer = lambda heard: replies.get(heard.prompt, "fine")
    app.write(
        config="{}",
        test_edited='ask("the `old` words")',
        test_fewer='ask("one"); ask("two")',
        test_outage='with contextlib.suppress(Exception): ask("down")',
        test_cut='ask("long")',
        test_gone='ask("gone")',
    )
    app.record(env={"OPENAI_API_KEY": KEY})
    project.edit("tests/test_app.py", "the `old` words", "the ```\\x1b[2J @new words")
    project.edit("tests/test_app.py", '; ask("two")', "")
    project.edit("tests/test_app.py", "def test_gone", "def gone")

    screen = app.harness("audit", "--markdown", "audit.md", code=1).stdout
    audit = app.audit("-n", "2", code=1)

    found, folder = audit["cassettes"], "tests/cassettes/test_app"
    assert [(each["file"], each["interaction"]) for each in found["unplayed"]] == [
        (f"{folder}/test_fewer.yaml", 2)
    ]
    assert found["unopened"] == [f"{folder}/test_gone.yaml"]
    assert [each["cause"] for each in found["broken"]] == ["truncated", "server_error"]
    assert [each["places"] for each in found["credentials"]] == [["the request's header authorization"]] * 5
    markdown = (project.root / "audit.md").read_text()
    for text in (screen, markdown):
        for words in (
            "1 of 4",
            "- the `old` words",
            "+ the ```\\x1b[2J @new words",
            "test_fewer.yaml, call 2",
        ):
            assert words in text
        for words in ("test_gone.yaml", "server_error", "truncated", "5 cassettes", "--record-mode=rewrite"):
            assert words in text
    assert "````diff" in markdown
    assert len(screen.splitlines()) < 40
    assert KEY not in screen + markdown + json.dumps(audit)


@pytest.mark.parametrize(
    ("opener", "mode"),
    [("recording", "rewrite"), ("recording", "all"), ("vcr", "new_episodes"), ("bare", "all")],
)
def test_nothing_is_sent_or_written_whatever_the_record_mode(project, opener, mode):
    app = VcrProject(project, opener)
    app.write(test_old='ask("old")')
    app.record()
    unmarked = """
        def test_live():
            ask("live")

        def test_deletes():
            with contextlib.suppress(FileNotFoundError):
                os.remove(next(pathlib.Path("tests/cassettes").rglob("*.yaml")))
            with contextlib.suppress(FileNotFoundError):
                next(pathlib.Path("tests/cassettes").rglob("*.yaml")).write_text("")
            shutil.rmtree("tests/cassettes")
    """
    app.write(
        f"dict(record_mode={mode!r})", unmarked, test_old='ask("old"); ask("more")', test_new='ask("new")'
    )

    audit = app.audit(code=1)

    assert statuses(audit) == {"test_old": "stale", "test_new": "unrecorded"}
    assert audit["record_again"]["command"].startswith("rm -- tests/cassettes/")


def test_what_only_varies_is_no_drift_and_hides_no_edit_beside_it(project):
    app = VcrProject(project)
    app.write(
        top="AGO = datetime.timedelta(int(os.environ.get('AGO', 0)))",
        test_id='ask(f"Ticket {uuid.uuid4()} is late.", seed=random.getrandbits(60))',
        test_date='ask(f"Today is {datetime.date.today() - AGO}.")',
        test_word='ask("Greet " + "".join(random.choices("abcdefgh", k=12)) + " warmly.")',
        test_edited='ask(f"Order {uuid.uuid4()} is early.")',
        test_fixed_id='ask("Account 1f0e3dad99908345f7439f8ffabdffc4 is due.")',
        test_by_the_clock=f'ask("Orders: %d." % (0 + (time.time() > {time.time() + 86400})))',
    )
    app.record(env={"AGO": "400"})
    project.edit("tests/test_app.py", "is early", "is lost")
    project.edit("tests/test_app.py", "1f0e3dad", "98f13708")
    project.edit("tests/test_app.py", "(0 + (", "(2 + (")

    audit = app.audit(code=1)

    assert statuses(audit) == dict.fromkeys(["test_id", "test_date", "test_word"], "varies") | dict.fromkeys(
        ["test_edited", "test_fixed_id", "test_by_the_clock"], "stale"
    )
    [edited] = [test for test in audit["tests"] if test["id"].endswith("test_edited")]
    assert [(edit["removed"], edit["added"]) for edit in edited["edits"]] == [(["early."], ["lost."])]


def test_the_projects_own_filters_matchers_and_serializer_decide(project):
    app = VcrProject(project)
    project.write(
        "conftest.py",
        """
        import json
        from vcr.serializers import yamlserializer

        class Folding:
            deserialize = staticmethod(yamlserializer.deserialize)

            @staticmethod
            def serialize(cassette):
                for each in cassette["interactions"]:
                    body = json.dumps(json.loads(each["request"]["body"]), ensure_ascii=False)
                    each["request"]["body"] = body.replace(chr(0x2014), "--")
                return yamlserializer.serialize(cassette)

        def pytest_recording_configure(vcr):
            vcr.register_serializer("yaml", Folding)
        """,
    )
    top = """
        def hide(request):
            request.body = request.body.replace(os.environ["TENANT"].encode(), b"tenant")
            return request
    """
    app.write(
        "dict(before_record_request=lambda request: hide(request), match_on=['method'])",
        top,
        test_dash='ask("wait \\u2014 for it")',
        test_tenant='ask("I am " + os.environ["TENANT"])',
        test_url='app.client.post(app.URL + "?version=1", json=app.payload("url"))',
    )
    app.record(env={"TENANT": "acme"})
    assert b"wait -- for" in app.cassette("test_dash").read_bytes().replace(b"\n     ", b"")
    project.edit("tests/test_app.py", "version=1", "version=2")
    project.env["TENANT"] = "globex"

    assert statuses(app.audit(code=1)) == {"test_dash": "exact", "test_tenant": "exact", "test_url": "stale"}


def test_a_swallowed_refusal_and_swapped_calls_are_stale_but_the_order_of_threads_is_free(project):
    app = VcrProject(project)
    threads = """
        from concurrent.futures import ThreadPoolExecutor
        with ThreadPoolExecutor(1) as pool:
            list(pool.map(ask, ["a", "b"]))
    """
    top = """
        async def in_turn(*prompts):
            for prompt in prompts:
                await asyncio.wait_for(app.ask_async(prompt), 60)

        async def then_a_task(*prompts):
            for prompt in prompts:
                await app.ask_async(prompt)
            await asyncio.create_task(app.ask_async("c"))

        async def together(*prompts):
            await asyncio.gather(*map(app.ask_async, prompts))
    """
    app.write(
        top=top,
        test_more='ask("a")  # more',
        test_order='ask("a"); ask("b")',
        test_threads=threads,
        test_awaited='asyncio.run(in_turn(*["a", "b"]))',
        test_before_a_task='asyncio.run(then_a_task(*["a", "b"]))',
        test_tasks='asyncio.run(together(*["a", "b"]))',
    )
    app.record()
    project.edit("tests/test_app.py", "  # more", '\n    with contextlib.suppress(Exception): ask("b")')
    project.edit("tests/test_app.py", 'ask("a"); ask("b")', 'ask("b"); ask("a")')
    project.edit("tests/test_app.py", '["a", "b"]', '["b", "a"]')

    audit = app.audit(code=1)

    assert statuses(audit) == {
        "test_more": "stale",
        "test_order": "stale",
        "test_threads": "exact",
        "test_awaited": "stale",
        "test_before_a_task": "stale",
        "test_tasks": "exact",
    }
    assert "got the reply to another" in audit["tests"][1]["edits"][0]["note"]


@pytest.mark.parametrize("opener", ["recording", "bare"])
def test_a_damaged_or_huge_cassette_is_named_and_the_rest_is_audited(project, opener):
    app = VcrProject(project, opener)
    names = ["test_conflict", "test_huge", "test_deep", "test_binary", "test_sound"]
    app.write(config="{}", **dict.fromkeys(names, 'ask("a")'))
    app.record(env={"OPENAI_API_KEY": KEY})
    conflict = app.cassette("test_conflict")
    conflict.write_text(conflict.read_text().replace("    method:", f"<<<<<<< {KEY}\n    method:"))
    os.truncate(app.cassette("test_huge"), 2**31)
    app.cassette("test_deep").write_text("interactions: " + "[" * 200_000)
    app.cassette("test_binary").write_bytes(b"\xff\xfe\x00\x80")

    result = project.harness("audit", "--json", code=3)

    assert statuses(result.json) == dict.fromkeys(names[:-1], "damaged") | {"test_sound": "exact"}
    reasons = [each["why"].rpartition("/")[2] for each in result.json["not_audited"]]
    starts = [
        "test_conflict.yaml: line",
        "test_huge.yaml: it holds more than 100 MB",
        "test_deep.yaml: ",
    ]
    assert all(map(str.startswith, reasons, [*starts, "test_binary.yaml: it is not UTF-8"]))
    assert KEY not in result.text


def test_whatever_was_not_seen_whole_gives_no_verdict(project):
    app = VcrProject(project)
    top = """
        def blank(request):
            request.body = None
            return request

        @pytest.mark.vcr(before_record_request=blank)
        def test_blanked():
            ask("a")
    """
    app.write(
        top=top, test_fails='ask("a")  # fails', test_crashes='ask("a")  # crashes', test_last='ask("a")'
    )
    app.record()
    project.edit("tests/test_app.py", "  # fails", "; 1 / 0")
    project.edit("tests/test_app.py", "  # crashes", "; os._exit(0)")
    project.write("tests/test_broken.py", "import not_there")

    audit = app.audit(code=3)

    assert statuses(audit) == {"test_blanked": "unchecked", "test_fails": "failed"}
    names = [each["name"].rpartition(":")[2] for each in audit["not_audited"]]
    assert names == ["tests/test_broken.py", "test_crashes", "test_last", "test_blanked", "test_fails"]
    assert "Not accepted" in app.accept(code=3).text
    assert not (project.root / "baselines").exists()


def test_bad_usage_is_told_in_words(project):
    app = VcrProject(project)
    project.write("tests/test_plain.py", "def test_plain(): pass")

    assert "none opened a vcrpy cassette" in app.harness("audit", code=2).text
    assert "There is no tests/nope.py" in app.harness("audit", "tests/nope.py", code=2).text
    assert "would overwrite" in app.harness("audit", "--markdown", "tests/test_plain.py", code=2).text
    project.write("conftest.py", "import not_there")
    assert "not_there" in project.harness("audit", code=2).text


def test_a_new_order_or_a_count_of_earlier_tests_is_not_taken_for_what_varies(project):
    app = VcrProject(project)
    app.write(
        top="import itertools; numbers = itertools.count(1)",
        test_first="next(numbers)",
        test_counted='ask("a", max_tokens=100 * next(numbers))',
        test_set='[ask(f"Order {each}") for each in random.sample([f"a{n}b0c0d" for n in range(6)], 6)]',
    )
    app.record()
    project.edit("tests/test_app.py", "100 *", "7 *")
    project.edit("tests/test_app.py", "b0c0d", "e1f1a")

    audit = app.audit(code=1)

    assert [(test["status"], test["is_unsteady"]) for test in audit["tests"]] == [("stale", True)] * 2


def test_from_a_subfolder_with_a_shared_cassette_outside_the_project(project):
    app = VcrProject(project, "bare")
    app.write(
        "dict(record_mode='new_episodes')", test_a='ask("a")', test_b='ask("a")', test_skipped="pytest.skip()"
    )
    for name in "ab":
        project.edit("tests/test_app.py", f"tests/cassettes/test_{name}.yaml", "../../shared.yaml")
    project.env["PYTHONPATH"] += f"{os.pathsep}{project.root}"
    project.root /= "tests"
    app.record()
    project.edit("test_app.py", 'ask("a")', 'ask("b")')

    again = app.audit(code=1)["record_again"]

    assert again["command"] == "rm -- ../../shared.yaml && pytest test_app.py::test_a test_app.py::test_b"
    assert "no test outside this audit" in again["before"]


def test_a_filters_placeholder_in_a_url_stops_nothing_and_skipped_tests_are_told(project):
    app = VcrProject(project)
    app.write("dict(match_on=['method'])", test_odd='ask("a")', test_keyed='ask("a")')
    app.record()
    odd = app.cassette("test_odd")
    odd.write_text(odd.read_text().replace("//127.0.0.1", "//[HOST]"))
    project.edit("tests/test_app.py", "def test_keyed", "@pytest.mark.skip\ndef test_keyed")

    assert statuses(app.audit(code=1)) == {"test_odd": "stale", "test_keyed": "skipped"}
    assert "pytest skips it" in app.harness("audit", "tests/test_app.py::test_keyed", code=3).stdout
