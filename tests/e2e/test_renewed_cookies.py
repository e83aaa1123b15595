"""A load balancer renews its cookie with every reply, and the app keeps one client for all its cases."""

import hashlib
from dataclasses import replace

from tests.support.provider import Reply, completion


def renewing(project, on):
    def answer(heard):
        reply = Reply({}) if heard.method == "GET" else completion("A")
        if heard.method != on:
            return reply
        value = hashlib.sha256(b"%d" % len(project.provider.heard)).hexdigest()
        return replace(reply, headers={"set-cookie": f"balancer={value}; Path=/"})

    project.provider.answer = answer


def test_a_case_can_be_added_after_a_long_chain(project):
    renewing(project, on="GET")
    project.suite('return client.get(os.environ["OPENAI_BASE_URL"] + "/page").status_code')
    project.cases(*"abcdefgh")
    project.prepare()
    project.cases(*"abcdefghi")
    project.record()


def test_a_cookie_from_a_reply_that_is_still_open_is_in_no_key(project):
    renewing(project, on="POST")
    body = """
        with client.stream("POST", URL, json=payload("story")) as story:
            answer = ask(case.input)
            story.read()
        return answer
    """
    project.cases("a")
    project.suite(body)
    project.record()
    project.record()
    assert len(project.provider.heard) == 2
