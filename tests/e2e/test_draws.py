"""Shared replies and unmoved cases, through the real command."""


def checks(project, prompts, each):
    cases = [(f"p{prompt}", check) for prompt in range(prompts) for check in range(each)]
    project.cases(
        *({"id": f"{text}-{check}", "input": text, "expected": text.upper()} for text, check in cases)
    )
    project.suite()
    project.prepare()


def flip_one_reply(project, provider):
    project.edit("app.py", "one word", "a word")
    provider.answer = lambda heard: "no" if heard.prompt == "p0" else heard.prompt.upper()


def test_one_reply_of_five_that_flips_its_eight_checks_is_unclear(project, provider):
    checks(project, 5, 8)
    project.commit()
    flip_one_reply(project, provider)
    staged = project.harness("rebuild", "demo", "--until-clear", "--fail-on", "worse", "--json")
    metric = staged.suite["metrics"]["correct"]
    assert (metric["decision"], metric["paired"]["n"], metric["paired"]["draws"]) == ("unclear", 40, 5)
    project.accept()
    stored = project.harness("diff", "HEAD:demo", "demo", code=None).text
    assert "Decision: unclear. correct moves -20.0 pts. Its 40 cases share replies" in stored
    assert "(40 cases in 5 groups)" in stored


def test_a_fall_on_too_few_draws_does_not_pass(project, provider):
    checks(project, 2, 8)
    flip_one_reply(project, provider)
    text = project.harness("rebuild", "demo", "--fail-on", "worse", code=3).text
    assert "too few groups (16 cases in 2 groups)" in text
    assert "No verdict: demo correct fell, but" in text


def test_a_reply_that_every_case_shares_hides_no_fall(project, provider):
    project.cases(*(f"case-{n}" for n in range(12)))
    project.suite('ask("plan")\nreturn ask(case.input)')
    project.prepare()
    project.edit("app.py", "one word", "a riddle")
    provider.answer = lambda heard: "no idea"
    metric = project.harness("rebuild", "demo", "--fail-on", "worse", "--json", code=1).suite["metrics"]
    assert (metric["correct"]["decision"], metric["correct"]["paired"]["draws"]) == ("worse", 12)


def test_a_rebuild_in_which_no_case_moves_says_what_it_could_hide(project, provider):
    checks(project, 20, 1)
    project.edit("app.py", "one word", "a word")
    staged = project.harness("rebuild", "demo", "--fail-on", "worse", "--json")
    metric = staged.suite["metrics"]["correct"]
    assert (metric["decision"], round(metric["paired"]["could_hide"], 3)) == ("same", 0.149)
    assert "20 cases could hide a move of up to 14.9 pts" in staged.stderr
    assert "no case moved, could hide ±14.9 pts (n=20)" in staged.stderr
    project.accept()
    assert project.check().suite["metrics"]["correct"]["paired"]["could_hide"] is None
