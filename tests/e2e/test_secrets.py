"""No credential is in any file that we write."""

import gzip
import json

from tests.support.project import KEY
from tests.support.provider import Reply, completion, events, failure, stream


def leaks(project, *canaries):
    written = {
        name: content for name, content in project.files().items() if not name.endswith((".py", ".pyc"))
    }
    assert any(name.startswith("cassettes/") for name in written)
    return [
        (name, canary)
        for name, content in written.items()
        for canary in canaries
        if canary.encode() in content
    ]


def test_canaries_are_in_no_file(project):
    def answer(heard):
        headers = {"set-cookie": "s=canary-set-cookie-1", "openai-organization": "org-canary", "x-echo": KEY}
        if heard.prompt == "error":
            return failure(400, f"Incorrect API key {KEY}, and {heard.headers['x-api-key']}")
        if heard.prompt == "streamed":
            return stream(events("the key is ", KEY[:9], KEY[9:]))
        body = gzip.compress(json.dumps(completion(f"echo {heard.prompt}").body).encode())
        return Reply(body, headers=headers | {"content-encoding": "gzip"})

    project.provider.answer = answer
    project.keys["TOOL_TOKEN"] = "canary/variable+2"
    project.cases("body", "error", "streamed", "raises")
    project.suite(
        """
        if case.id == "raises":
            raise ValueError(os.environ["OPENAI_API_KEY"])
        url = URL.replace("//", "//me:canary-userinfo@") + "?api_key=canary-query&key=canary-google-key"
        headers = {"x-api-key": "canary-header", "cookie": "session=canary-cookie-sent"}
        headers["api-key"] = os.environ["OPENAI_API_KEY"]
        text = os.environ["TOOL_TOKEN"] if case.id == "body" else case.id
        response = client.post(url, json=payload(text), headers=headers)
        return [os.environ["OPENAI_API_KEY"], "streamed" if case.id == "streamed" else response.json()]
        """
    )
    said = project.record(code=3).text
    project.accept("--allow-unscored")
    project.harness("check", "--markdown", "summary.md", "--junitxml", "junit.xml", env=project.keys)
    project.harness("report", env=project.keys)
    assert project.check().suite["calls"] == 3
    assert leaks(project, "canary", KEY[9:]) == []
    assert "canary" not in said


def test_a_token_exchange_leaves_no_token_and_a_later_live_call_gets_a_fresh_one(project):
    issued = []

    def answer(heard):
        if heard.path.endswith("/oauth/token"):
            issued.append(f"canary-token-{len(issued)}")
            return Reply({"access_token": issued[-1], "expires_in": 3600})
        return "fine" if heard.headers["authorization"] == f"Bearer {issued[-1]}" else failure(401)

    project.provider.answer = answer
    top = """
        import functools, uuid

        @functools.cache
        def token():
            form = {"grant_type": "jwt", "assertion": f"canary-{uuid.uuid4()}", "client_secret": "canary-s"}
            url = URL.replace("/v1/chat/completions", "/oauth/token")
            return {"authorization": "Bearer " + client.post(url, data=form).json()["access_token"]}
    """
    body = "return client.post(URL, json=payload(case.id), headers=token()).status_code"
    project.suite(body, top=top)
    project.prepare()
    shared = project.files("cassettes/_shared")
    project.cases("a", "b", "c")
    project.record()
    assert len(issued) == 2
    assert project.check(code=1).cases["c"]["output"] == 200
    assert project.files("cassettes/_shared") == shared
    assert leaks(project, "canary") == []


def test_a_field_named_password_in_a_models_answer_is_replayed_unchanged(project):
    answer = '{"password": "correct horse", "access_token": "made up by the model"}'
    project.provider.answer = lambda heard: answer
    project.suite()
    project.record_once()
    assert project.check(code=1).cases["a"]["output"] == answer


def test_redact_takes_private_text_out_of_requests_replies_and_outputs(project):
    project.settings(r"redact = ['[\w.]+@example\.com']")
    project.provider.answer = lambda heard: "Write to canary.reply@example.com."
    project.suite("return [first := ask(case.id + ' canary.asks@example.com'), ask(case.id + first)]")
    project.settle()
    assert project.check().cases["a"]["output"] == ["Write to [redacted]."] * 2
    project.harness("report")
    assert leaks(project, "canary") == []


def test_a_password_that_gets_into_a_prompt_and_its_echo_is_in_no_file(project):
    project.provider.answer = lambda heard: heard.prompt
    project.keys |= {"DB_PASS": "canary-pass-1", "DATABASE_URL": "postgres://app:canary-pass-2@db/app"}
    project.suite("return ask(f\"{case.id} {os.environ['DB_PASS']} {os.environ['DATABASE_URL']}\")")
    project.record()
    project.accept(env=project.keys)
    project.check()
    assert leaks(project, "canary") == []


def test_a_key_in_a_warning_or_a_shortened_assert_is_not_printed(project):
    project.write(
        "tests/test_plain.py",
        """
        import os, pytest, warnings

        @pytest.mark.replay
        def test_it():
            warnings.warn("Using " + os.environ["OPENAI_API_KEY"])
            assert "x" * 200 + os.environ["OPENAI_API_KEY"] == "y"
        """,
    )
    said = project.pytest("--junitxml=junit.xml", env=project.keys, code=1).text
    said += project.harness("check", env=project.keys, code=1).text
    assert "Using harness-placeholder" in said
    assert KEY[-8:] not in said
    assert not [name for name, content in project.files().items() if KEY[-8:].encode() in content]


def test_a_redact_match_that_is_held_as_a_number_is_in_no_file(project):
    project.settings(r"redact = ['4\d{15}']")
    project.provider.answer = lambda heard: Reply({"card": 4000111122223333})
    body = "return client.post(URL.split('/v1')[0] + '/pay', json={'card': 4000111122223333}).json()"
    project.suite(body)
    project.settle()
    project.check()
    assert leaks(project, "4000111122223333") == []


def test_only_variables_that_were_sent_are_noted_and_unmarked_tests_see_none(project):
    project.keys |= {"DB_PASSWORD": "canary-database", "NPM_TOKEN": "canary-registry"}
    project.suite()
    project.write(
        "tests/test_unmarked.py",
        """
        import os

        AT_IMPORT = os.environ.get("OPENAI_API_KEY")

        def test_sees_no_made_up_key():
            assert AT_IMPORT is None
            assert not {"OPENAI_API_KEY", "DB_PASSWORD", "NPM_TOKEN"} & os.environ.keys()
        """,
    )
    project.prepare()
    assert list(project.files("cassettes/_credentials")) == ["cassettes/_credentials/OPENAI_API_KEY"]
    assert "3 passed" in project.pytest().stdout
