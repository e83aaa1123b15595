"""A status rests on what was seen or declared, through the real command."""

from harness.diagnose.layers import DIAGNOSIS_VERSION
from tests.support.provider import failure

TWO_DOCUMENTS = """
scores = []
for document in ("The first document.", "The second document."):
    messages = [{"role": "user", "content": text} for text in (document, "Score it.")]
    reply = client.post(URL, json={"model": "m", "messages": messages})
    scores.append(reply.json()["choices"][0]["message"]["content"] if reply.is_success else 0)
return scores
"""
BY_REGEX = """
text = ask(case.input)
try:
    return json.loads(text)["label"]
except ValueError:
    return re.search("Label: (.)", text)[1]
"""
DECLARED = 'reply=lambda case, call: "Label:" in call.text'


def test_an_outage_on_one_document_is_asked_again_though_the_next_was_answered(project):
    project.cases("a")
    project.suite(TWO_DOCUMENTS)
    project.provider.answer = lambda _: failure(503) if len(project.provider.heard) == 1 else "7"
    [row] = project.record_once(code=3).suites[0].card.rows
    assert (row.status, row.cause) == ("unscored", "server_error")
    [row] = project.record_once().suites[0].card.rows
    assert (row.status, row.output, len(project.provider.heard)) == ("scored", ["7", "7"], 3)


def test_an_upgrade_tells_an_app_that_reads_by_regex_what_to_declare(project):
    project.provider.answer = lambda heard: f"Label: {heard.prompt.upper()}"
    project.suite(BY_REGEX, top="import re", options=DECLARED)
    project.prepare()
    # As the version before would have left it, which scored this app with nothing declared.
    project.edit("baselines/demo.json", f'"diagnosis": {DIAGNOSIS_VERSION}', '"diagnosis": 3')
    project.edit("baselines/demo.json", '"checks_replies": true', '"checks_replies": false')
    assert project.check().suite["covered"] == 2

    project.suite(BY_REGEX, top="import re")
    told = project.harness("check").text
    assert "No longer scored, since the app's parser failed on a reply: a, b." in told
    assert "reply=lambda case, call:" in told

    project.edit("tests/test_demo.py", "text)[1]", "text)[0]")
    assert "reply=lambda case, call:" in project.pytest(code=1).text
