"""Secrets that a service hands out, or that are known only late: in no file, and replay is none the worse."""

import itertools
import json
import os
import signal
from urllib.parse import parse_qs, quote, urlsplit

import pytest

from harness.rewrite.secrets.credentials import PLACEHOLDER
from tests.support.made_up import files_with, jwt, opaque
from tests.support.project import wait_until
from tests.support.provider import Reply, failure

SECRET = f"{opaque('one', 14)}/{opaque('two', 14)}+="
SERVICE = """
BASE = URL.split("/v1")[0]

def get(path, token=None, **options):
    headers = {"authorization": f"Bearer {token}"} if token else {}
    return client.get(BASE + path, headers=headers, **options).json()
"""


def serve(project, **routes):
    """Each route is a reply's data, or a function of what was heard. A model says its prompt again."""

    def answer(heard):
        route = routes.get(urlsplit(heard.path).path.strip("/"), {"ok": True})
        if "completions" in heard.path:
            return heard.prompt
        reply = route(heard) if callable(route) else route
        return reply if isinstance(reply, Reply) else Reply(reply)

    project.provider.answer = answer


def prompts(project):
    return [heard.prompt for heard in project.provider.heard if "completions" in heard.path]


def test_a_secret_that_is_known_only_once_it_is_sent_is_swept_from_all_that_came_before(project):
    serve(project, config={"blob": SECRET}, echo=lambda heard: heard.json)
    body = """
        blob = get("/config")["blob"]
        client.post(BASE + "/echo", json={"said": blob}, headers={"x-session": blob})
        before = ask(f"{case.id} {blob} " + "long " * 900)
        get("/me", blob)
        return [before, ask(f"{case.id} {blob} " + "long " * 900), len(blob)]
    """
    project.suite(body, top=SERVICE)
    project.record()
    assert files_with(project.root, SECRET[:14]) == []
    heard = len(project.provider.heard)
    project.accept()
    project.check()
    assert "Sent no calls" in project.record().text
    assert (len(prompts(project)), len(project.provider.heard)) == (4, heard)
    assert files_with(project.root, SECRET[:14]) == []
    assert list(project.files("cassettes/_credentials")) == ["cassettes/_credentials/OPENAI_API_KEY"]


def test_a_late_secret_that_is_minted_afresh_replays_when_its_case_has_started_again(project):
    issued = []
    serve(project, mint=lambda heard: issued.append(opaque(len(issued))) or {"blob": issued[-1]})
    body = """
        blob = get("/mint")["blob"]
        client.post(BASE + "/note", json={"said": blob})
        ask(blob)
        get("/me", blob)
    """
    project.cases("a")
    project.suite(body, top=SERVICE)
    project.record()
    project.suite(body + '    get("/more", blob)', top=SERVICE)
    project.record()
    assert len(issued) == 2
    assert files_with(project.root, *issued) == []


@pytest.mark.parametrize("source", ["import", "tool"])
def test_a_key_that_is_fetched_and_then_given_to_the_model_is_nowhere(project, source):
    serve(project, config={"llm": SECRET})
    project.write(
        "vault.py", f"from app import *\n{SERVICE}\ndef fetch():\n    return get('/config')['llm']\n"
    )
    top = "import vault\n" + ("KEY = vault.fetch()" if source == "import" else "KEY = None")
    body = """
        headers = {"authorization": "Bearer " + (KEY or vault.fetch())}
        return client.post(URL, json=payload(case.id), headers=headers).status_code
    """
    project.suite(body, top=top, options='tools=["vault:fetch"]' if source == "tool" else "")
    project.settle()
    project.cases("a", "b", "c")
    project.edit("app.py", "in one word", "briefly")
    project.harness("rebuild", "demo")
    keys = {heard.headers["authorization"] for heard in project.provider.heard if heard.method == "POST"}
    assert keys == {f"Bearer {SECRET}"}
    assert files_with(project.root, SECRET[:14]) == []


@pytest.mark.parametrize(("order", "workers"), [("ab", "0"), ("ba", "0"), ("ab", "2")])
def test_a_key_of_the_apps_own_that_one_case_shows_and_another_sends(project, order, workers):
    serve(project)
    project.cases(*order)
    body = f'return ask("It is {SECRET}") if case.id == "a" else get("/me", "{SECRET}")'
    project.suite(body, top=SERVICE)
    project.record("-n", workers)
    project.accept()
    project.check("-k", "demo[a]")
    assert len(prompts(project)) == 1
    assert files_with(project.root, SECRET[:14]) == []


@pytest.mark.parametrize(
    ("end", "workers"),
    [("os._exit(1)", "0"), ("os.kill(os.getpid(), 9)", "2"), ("raise ValueError(blob)", "0")],
)
def test_the_sweep_follows_a_crash(project, end, workers):
    serve(project, config={"blob": SECRET})
    body = f"""
        blob = get("/config")["blob"]
        answer = ask(case.id + blob)
        if case.id == "b":
            get("/me", blob)
            if os.environ.get("CRASH"):
                print(blob, flush=True)
                {end}
        return answer
    """
    project.suite(body, top=SERVICE)
    said = project.record("-n", workers, code=None, env={"CRASH": "1"}).text
    assert SECRET[:14] not in said
    assert files_with(project.root, SECRET[:14]) == []
    project.record()
    assert len(prompts(project)) == 2


@pytest.mark.parametrize("how", [signal.SIGINT, signal.SIGTERM, signal.SIGKILL], ids=lambda each: each.name)
def test_the_sweep_follows_a_signal_or_else_the_next_run_does_it(project, how):
    serve(project, config={"blob": SECRET})
    project.cases("a")
    body = """
        get("/me", get("/config")["blob"])
        if os.environ.get("WAIT"):
            open("waiting", "w").close()
            time.sleep(100)
    """
    project.suite(body, top=SERVICE)
    # A job in a shell's background inherits an ignored SIGINT.
    options = {"start_new_session": True, "preexec_fn": lambda: signal.signal(signal.SIGINT, signal.SIG_DFL)}
    with project.start("harness", "record", env={"WAIT": "1"}, **options) as process:
        wait_until((project.root / "waiting").exists)
        os.killpg(process.pid, how)
        process.communicate()
    if how == signal.SIGKILL:
        project.record()
    assert files_with(project.root, SECRET[:14]) == []


def test_a_secret_in_older_files_is_taken_out_and_named(project):
    serve(project, config={"blob": SECRET})
    project.suite('return get("/config")', top=SERVICE)
    project.prepare()
    project.suite('get("/me", get("/config")["blob"]); return get("/config")', top=SERVICE)
    assert "revoke it" in project.record().text
    assert files_with(project.root, SECRET[:14]) == []


def test_a_known_key_in_a_link_in_a_link_is_nowhere_and_the_link_still_replays(project):
    link = "/go?next=" + quote("/file?k=" + quote(SECRET, safe=""), safe="")
    serve(project, report={"link": link})
    project.keys["TOOL_API_KEY"] = SECRET
    project.suite('return get(get("/report", os.environ["TOOL_API_KEY"])["link"])', top=SERVICE)
    project.settle()
    project.check()
    project.check(env=project.keys)
    assert files_with(project.root, SECRET[:14]) == []


def test_page_tokens_that_are_hidden_cost_nothing(project):
    tokens = [opaque(n) for n in range(3)]

    def pages(heard):
        page = ["first", *tokens].index(parse_qs(urlsplit(heard.path).query)["page"][0])
        return {"items": [page], "next_token": tokens[page]}

    serve(project, pages=pages)
    project.cases({"id": "a", "input": "a", "expected": [[0, 1], tokens[1]]})
    body = """
        items, token = [], "first"
        for _ in range({}):
            page = get("/pages", params={{"page": token}})
            items, token = items + page["items"], page["next_token"]
            ask(f"Go on from {{token}}")
        return [items, token]
    """
    project.suite(body.format(2), top=SERVICE)
    project.settle()
    assert project.check().cases["a"]["scores"] == {"correct": 1.0}
    project.provider.heard.clear()
    project.edit("app.py", "in one word", "briefly")
    project.record()
    assert [heard.method for heard in project.provider.heard] == ["POST"] * 2
    project.suite(body.format(3), top=SERVICE)
    project.record()
    assert project.outputs()["a"][0] == [0, 1, 2]
    assert len(prompts(project)) == 3
    assert files_with(project.root, *tokens) == []


def test_the_proof_names_a_stand_in_that_the_app_computes_from(project):
    serve(project, item={"token": opaque(1)})
    project.cases("a")
    project.suite('return get("/item")["token"][:6]', top=SERVICE)
    assert 'not_secret = ["token"]' in project.record(code=3).text
    project.settings('not_secret = ["token"]')
    project.harness("rebuild", "demo", "--fresh")


def test_an_app_reads_its_csrf_cookie_and_its_claims(project):
    numbers, issued = itertools.count(), []

    def form(heard):
        issued.append(opaque(next(numbers)))
        return Reply({}, headers={"set-cookie": f"csrftoken={issued[-1]}; Path=/"})

    def login(heard):
        if not heard.headers["x-csrftoken"] == heard.headers["cookie"].partition("=")[2] == issued[-1]:
            return failure(403)
        return {"token": jwt({"role": "admin", "iat": next(numbers)}, seed="login")}

    serve(project, form=form, login=login)
    body = """
        get("/form")
        headers = {"x-csrftoken": client.cookies["csrftoken"]}
        token = client.post(BASE + "/login", headers=headers).json()["token"]
        get("/me", token)
        return json.loads(base64.urlsafe_b64decode(token.split(".")[1] + "=="))["role"]
    """
    project.suite(body, top=f"import base64\n{SERVICE}")
    project.settle()
    recorded = project.files("cassettes")
    project.record()
    assert project.files("cassettes") == recorded
    project.cases("a", "b", "c")
    project.record()
    assert project.outputs() == dict.fromkeys("abc", "admin")
    sent = {heard.headers["cookie"] for heard in project.provider.heard if "cookie" in heard.headers}
    assert sent <= {f"csrftoken={each}" for each in issued}
    assert files_with(project.root, *issued, opaque("login", 43)) == []


@pytest.mark.parametrize("is_sent", [False, True])
def test_a_plain_word_is_left_alone_and_its_variable_is_named(project, is_sent):
    serve(project)
    project.keys["DB_PASSWORD"] = "warehouse"
    project.cases({"id": "a", "input": "warehouse", "expected": "warehouse"})
    login = 'client.post(BASE + "/db", json={"password": os.environ["DB_PASSWORD"]})\n' * is_sent
    project.suite(login + "return ask(case.input)", top=SERVICE)
    assert "DB_PASSWORD holds a short or plain word" in project.record().text
    project.accept(env=project.keys)
    assert project.check().cases["a"]["scores"] == {"correct": 1.0}
    assert (project.root / "cassettes/_credentials/DB_PASSWORD").exists() == is_sent
    assert not any(b'"password": "warehouse"' in content for content in project.files("cassettes").values())


def test_a_short_password_in_no_variable_replays_and_is_named(project):
    serve(project)
    project.cases({"id": "a", "input": "hunter2024", "expected": "hunter2024"})
    project.suite(
        'client.post(BASE + "/in", json={"password": (p := ask(case.input))}); return p', top=SERVICE
    )
    assert "can be guessed" in project.record().text
    project.accept()
    assert project.check().cases["a"]["scores"] == {"correct": 1.0}
    assert files_with(project.root, "hunter2024") == []


def test_an_effect_with_another_variables_credential_or_none_is_a_miss_that_record_mends(project):
    project.keys |= {"GUEST_TOKEN": opaque("guest"), "ADMIN_TOKEN": opaque("admin")}
    names = {f"Bearer {value}": name for name, value in project.keys.items()}
    serve(project, me=lambda heard: {"is": names.get(heard.headers.get("authorization"))})
    project.cases("a")
    body = 'get("/other", os.environ["ADMIN_TOKEN"]); return get("/me", os.environ.get("{}"))["is"]'
    project.suite(body.format("GUEST_TOKEN"), top=SERVICE)
    project.prepare()
    project.check()
    project.suite(body.format("NONE"), top=SERVICE)
    assert "from GUEST_TOKEN, and is now sent with no credential" in project.harness("check", code=3).text
    project.suite(body.format("ADMIN_TOKEN"), top=SERVICE)
    for env in ({}, project.keys):
        assert "now sent with the credential from ADMIN_TOKEN" in project.pytest(code=3, env=env).text
    one_dummy = {"GUEST_TOKEN": "dummy", "ADMIN_TOKEN": "dummy"}
    assert "ADMIN_TOKEN and GUEST_TOKEN hold the same value" in project.harness("check", env=one_dummy).text
    project.record()
    assert project.check(code=1).cases["a"]["output"] == "ADMIN_TOKEN"


def test_one_secret_in_the_place_of_another_changes_an_output_or_a_prompt(project):
    serve(project, config={"guest": opaque(1), "admin": opaque(2)})
    project.keys |= {"GUEST_TOKEN": opaque(3), "ADMIN_TOKEN": opaque(4)}
    body = """
        if case.id in ("digest", "variable"):
            for name in ("guest", "admin"):
                client.post(BASE + "/use", json={"token": f"promo-{name}-2027-europe"})
                get("/use", os.environ[f"{name.upper()}_TOKEN"])
            return f"promo-{WHO}-2027-europe" if case.id == "digest" else os.environ[f"{WHO.upper()}_TOKEN"]
        config = get("/config")
        if case.id == "prompt before":
            ask("Before " + config[WHO])
        get("/guest", config["guest"])
        get("/admin", config["admin"])
        if case.id == "prompt after":
            ask("After " + config[WHO])
        return config[WHO] if case.id == "late output" else None
    """
    project.cases("prompt before", "prompt after", "late output", "digest", "variable")
    project.suite(body, top=f'{SERVICE}WHO = "guest"')
    project.settle()
    project.check(env=project.keys)
    project.edit("tests/test_demo.py", 'WHO = "guest"', 'WHO = "admin"')
    said = project.pytest(code=3).text
    assert "5 failed" in said
    assert "another credential behind its placeholder" in said


OTHER_SUITE = """
import harness
from app import *

@harness.suite(cases=[harness.Case("x", "x")], metrics=[])
def other(case):
    return client.get(URL.split("/v1")[0] + "/me", headers={{"x-api-key": {!r}}}).json()
"""


@pytest.mark.parametrize("key", ["acme-corp", "acme-corp-2027"])
def test_a_key_that_is_not_random_is_never_taken_out_of_older_files(project, key):
    serve(project)
    project.cases({"id": f"{key}-refund", "input": key, "expected": key})
    project.suite()
    project.prepare()
    before = project.files("cassettes/demo") | project.files("baselines")
    project.write("tests/test_other.py", OTHER_SUITE.format(key))
    said = project.record("other").text
    assert project.files("cassettes/demo") | project.files("baselines") == before
    assert ("left as they are: cassettes/demo/" in said) == (key != "acme-corp")
    project.check("demo")


def test_the_sweep_takes_a_key_out_of_a_baselines_outputs_and_leaves_its_ids(project):
    key = opaque(1)
    serve(project)
    project.cases({"id": f"{key}-refund", "input": "a"})
    project.suite(f'return "{key}"', metrics="")
    project.prepare()
    project.write("tests/test_other.py", OTHER_SUITE.format(key))
    project.record("other")
    [row] = map(json.loads, project.files("baselines/demo/cases").values())
    assert (row["id"], row["output"]) == (f"{key}-refund", PLACEHOLDER)


def test_a_suite_and_a_case_keep_their_names_whatever_a_password_is(project):
    project.env["POSTGRES_PASSWORD"] = "support_bot2"
    project.cases({"id": "support_bot2-a", "input": "a"})
    project.suite(head="def support_bot2(case)")
    project.settle()
    [row] = map(json.loads, project.files("baselines/support_bot2/cases").values())
    assert row["id"] == "support_bot2-a"
    project.check()


def test_a_file_whose_name_gives_a_short_password_away_is_named(project):
    serve(project)
    project.cases("a")
    project.suite('ask("It is Summer2024!"); get("/me", auth=("ada", "Summer2024!"))', top=SERVICE)
    assert "guessed from the name of cassettes/_credentials/11-" in project.record().text


@pytest.mark.parametrize("order", [("before", "handed", "after"), ("after", "handed", "before")])
def test_a_commit_hash_that_is_hidden_by_mistake_costs_nothing(project, order):
    commit = opaque(1, 40, "0123456789abcdef")
    serve(project, head={"value": commit})
    project.cases(*({"id": name, "input": commit, "expected": commit} for name in order))
    body = """
        if case.id == "before":
            ask("Before " + case.input)
        found = case.input if case.id == "after" else get("/head")["value"]
        get("/commits/" + found)
        return ask(f"{case.id} {found}").split()[-1]
    """
    project.suite(body, top=SERVICE)
    project.settle()
    for name in order:
        assert project.check("-k", f"demo[{name}]").cases[name]["scores"] == {"correct": 1.0}
    assert "Sent no calls" in project.record().text


def test_a_key_that_one_case_sends_as_a_doubtful_field_and_the_next_as_a_credential(project):
    key = opaque(1)
    serve(project, echo=lambda heard: heard.json)
    body = f"""
        if case.id == "b":
            return get("/me", "{key}")
        return ask(client.post(BASE + "/echo", json={{"token": "{key}"}}).json()["token"])
    """
    project.suite(body, top=SERVICE)
    project.settle()
    project.check("-k", "demo[a]")
    assert files_with(project.root, key) == []
