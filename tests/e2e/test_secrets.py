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
