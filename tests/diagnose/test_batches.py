import json
from unittest import mock

import pytest
from hypothesis import given
from hypothesis import strategies as st

from harness.findings.batches import batch_findings
from harness.findings.batches.prompt import Prompt
from harness.models import Message, ToolCall
from tests.diagnose.build import agent, chat, failed, http
from tests.support.properties import json_values, quick

STORIES = {
    "Central bank raises interest rates again": "A rate decision by the central bank",
    "Rover finds clay in a Martian crater": "Covers the rover and its crater",
    "Striker signs for Lisbon club": "A striker moves to Lisbon",
    "Sourdough bakeries face a flour shortage": "About flour and bakeries",
    "Glacier retreat speeds up in Patagonia": "Reports on a glacier in Patagonia",
    "Orchestra cancels its winter tour": "An orchestra and its tour",
    "Malaria vaccine passes final trial": "Results of a vaccine trial",
    "Ferry workers vote to walk out": "A dispute among ferry workers",
}
TITLES, REASONS = list(STORIES), list(STORIES.values())
FIVE = TITLES[:5]
ASK = "Give one verdict per article, in the same order."
MISCOUNT, SHIFT, BOTH = ["count_mismatch"], ["shifted"], ["count_mismatch", "shifted"]


def lines(template, items=FIVE, start=1):
    return "\n".join(template.format(n=n, text=text) for n, text in enumerate(items, start))


def scores(count):
    return [(0.9, 0.1, 0.4)[n % 3] for n in range(count)]


def rows(count):
    return [{"relevant": score > 0.5, "score": score} for score in scores(count)]


def verdicts(order, reasons=REASONS):
    results = [{**row, "reason": reasons[n]} for row, n in zip(rows(len(order)), order, strict=True)]
    return json.dumps({"results": results})


def labels(count):
    return [("keep", "spike")[n % 2] for n in range(count)]


def names(*calls):
    return [finding.name for finding in batch_findings(calls)]


NUMBERED = lines("{n}. {text}")
PROMPT = f"{ASK}\n\n{NUMBERED}"
ITEM_FORMS = {
    "dot": NUMBERED,
    "parenthesis": lines("{n}) {text}"),
    "brackets": lines("[{n}] {text}"),
    "from_zero": lines("[{n}] {text}", start=0),
    "later_batch": lines("{n}. {text}", start=41),
    "word": lines("Article {n}: {text}"),
    "bold": lines("**Article {n}:** {text}"),
    "heading": lines("### Item {n}\n\n{text}\n"),
    "ruled": lines("--- Article {n} ---\n{text}"),
    "fields": lines("{n}. Title: {text}\nSummary: More soon.\n"),
    "sub_bullets": lines("{n}. {text}\n- source: wire\n- age: 2h"),
    "sub_numbers": lines("{n}. {text}\n   1. first point\n   2. second point"),
    "stray_number": NUMBERED.replace("crater", "crater\n2019. That was its launch."),
    "after_a_colon": f"Articles: {NUMBERED}",
    "windows_lines": NUMBERED.replace("\n", "\r\n"),
    "dashes": lines("- {text}"),
    "japanese_bullets": lines("・{text}"),
    "first_indented": "    " + lines("- {text}"),
    "nested_bullets": lines("* {text}\n  * source: wire\n  * age: 2h"),
    "bullets_with_fields": lines("- Title: {text}\n  Summary: More soon.\n"),
    "tags": lines("<article>{text}</article>"),
    "tags_in_one_line": lines("<article>{text}</article>").replace("\n", ""),
    "nested_tags": "<all>\n" + lines('<article id="{n}">\n<t>{text}</t>\n</article>') + "\n</all>",
    "json_strings": json.dumps(FIVE),
    "json_fenced": f"```json\n{json.dumps([{'title': t, 'tags': ['x', 'y']} for t in FIVE], indent=1)}\n```",
    "json_under_a_key": json.dumps({"reader": "Ada", "articles": FIVE}),
}
ANSWER_FORMS = {
    "numbers": lambda n: json.dumps(scores(n)),
    "booleans": lambda n: json.dumps([score > 0.5 for score in scores(n)]),
    "labels": lambda n: json.dumps(labels(n)),
    "objects": lambda n: json.dumps(rows(n)),
    "under_a_key": lambda n: json.dumps({"results": rows(n)}),
    "under_two_keys": lambda n: json.dumps({"data": {"results": rows(n)}}),
    "beside_themes": lambda n: json.dumps({"themes": ["money", "nature"], "results": rows(n)}),
    "fenced": lambda n: f"```json\n{json.dumps(rows(n))}\n```",
    "in_prose": lambda n: f"Here you are: {json.dumps(scores(n))} Anything else?",
    "parallel": lambda n: json.dumps({"scores": scores(n), "labels": labels(n)}),
    "one_parallel_list_off": lambda n: json.dumps({"scores": scores(5), "reasons": REASONS[:n]}),
    "json_lines": lambda n: "\n".join(map(json.dumps, rows(n))),
    "numbered": lambda n: lines("{n}. {text}", labels(n)),
    "bulleted": lambda n: "Verdicts:\n" + lines("- {text} - as I see it", scores(n)),
    "scores_with_reasons": lambda n: lines("{text} - as I see it", [round(s * 10) for s in scores(n)]),
    "comma_separated": lambda n: ", ".join(labels(n)),
    "one_a_line": lambda n: "\n".join(labels(n)),
    "lines_in_prose": lambda n: "Sure, here they all are.\n" + lines("{text}", scores(n)) + "\nThat is it.",
}
COUNTS = pytest.mark.parametrize(("count", "expected"), [(4, MISCOUNT), (5, []), (6, MISCOUNT)])


@COUNTS
@pytest.mark.parametrize("form", ITEM_FORMS)
def test_items_are_counted(form, count, expected):
    assert names(chat(json.dumps(rows(count)), f"{ASK}\n\n{ITEM_FORMS[form]}\n\nReply in JSON.")) == expected


@pytest.mark.parametrize("form", ITEM_FORMS)
def test_a_shift_is_seen_in_each_form_of_item(form):
    assert names(chat(verdicts([0, 2, 3, 4, 5]), f"{ASK}\n\n{ITEM_FORMS[form]}")) == SHIFT


@COUNTS
@pytest.mark.parametrize("form", ANSWER_FORMS)
def test_answers_are_counted(form, count, expected):
    assert names(chat(ANSWER_FORMS[form](count), PROMPT)) == expected


@COUNTS
def test_a_tool_calls_arguments_are_counted(count, expected):
    assert names(chat("", PROMPT, tool_calls=[ToolCall("submit", {"results": rows(count)})])) == expected


@COUNTS
def test_a_prefilled_reply_is_counted(count, expected):
    messages = [Message("user", PROMPT), Message("assistant", "[")]
    assert names(chat(json.dumps(scores(count))[1:], messages=messages)) == expected


@COUNTS
def test_items_may_be_in_the_system_message(count, expected):
    messages = [Message("system", PROMPT), Message("user", "Go ahead.")]
    assert names(chat(json.dumps(scores(count)), messages=messages)) == expected


@pytest.mark.parametrize("count", [0, 1, 2, 30])
def test_a_count_that_is_far_off_is_found(count):
    assert names(chat(json.dumps({"results": rows(count)}), PROMPT)) == MISCOUNT


@pytest.mark.parametrize(("count", "expected"), [(1, []), (2, MISCOUNT)])
def test_a_batch_may_have_one_item(count, expected):
    assert names(chat(json.dumps(rows(count)), f"{ASK}\n1. {TITLES[0]}")) == expected


OTHER_LISTS = {
    "rules": "Rules:\n" + lines("{n}. {text}", ["Be strict", "No gossip", "Recent news wins", "JSON only"]),
    "bare_rules": lines("{n}. {text}", ["Be strict", "Ignore gossip", "Prefer depth", "Return JSON"]),
    "rubric": "Rubric:\n" + lines("- {n}: {text}", ["off topic", "weak", "fair", "on topic"]),
    "interests": "The reader is interested in:\n" + lines("- {text}", ["space", "food", "ice", "money"]),
    "labels": 'Allowed: ["keep", "spike", "hold", "merge"]',
    "output": f"Like so: {json.dumps(rows(4))}",
    "broken_sketch": 'Like so: {"results": [{"relevant": true|false, "score": 0-1}, ...',
}


@COUNTS
@pytest.mark.parametrize("other", OTHER_LISTS)
@pytest.mark.parametrize("form", ["dot", "dashes", "json_strings"])
@pytest.mark.parametrize("where", ["before", "after", "system"])
def test_other_lists_are_not_the_items(where, form, other, count, expected):
    items, other = f"Articles:\n{ITEM_FORMS[form]}", OTHER_LISTS[other]
    messages = {
        "before": [Message("user", f"{ASK}\n\n{other}\n\n{items}")],
        "after": [Message("user", f"{ASK}\n\n{items}\n\n{other}")],
        "system": [Message("system", f"{ASK}\n\n{other}"), Message("user", items)],
    }
    assert names(chat(json.dumps(rows(count)), messages=messages[where])) == expected


@COUNTS
@pytest.mark.parametrize("ask", ["Bitte bewerten.", "Oceń te artykuły.", "Score these.", ""])
def test_verdicts_need_no_wording(ask, count, expected):
    assert names(chat(json.dumps(rows(count)), f"{ask}\n{NUMBERED}")) == expected


@COUNTS
@pytest.mark.parametrize("ask", ["Translate each headline.", "Write one slogan for each headline."])
def test_free_text_is_counted_when_the_wording_asks_for_one_each(ask, count, expected):
    assert (
        names(chat(json.dumps([f"Texte numéro {n}" for n in range(count)]), f"{ask}\n{NUMBERED}")) == expected
    )


@pytest.mark.parametrize(("shown", "expected"), [([2, 1, 3], MISCOUNT), ([2], [])])
def test_examples_tell_scores_from_chosen_numbers(shown, expected):
    example = [Message("user", lines("{n}. {text}", TITLES[5:])), Message("assistant", json.dumps(shown))]
    assert names(chat("[4, 2, 5, 1]", messages=[*example, Message("user", NUMBERED)])) == expected


@pytest.mark.parametrize(("limits", "expected"), [({"minItems": 5}, MISCOUNT), ({}, [])])
def test_a_schema_tells_scores_from_chosen_numbers(limits, expected):
    schema = {"type": "array", "items": {"type": "integer"}, **limits}
    assert names(chat("[4, 2, 5, 1]", NUMBERED, reply_schema=schema)) == expected


NOT_BATCHES = {
    "chosen_numbers": ("Choose two of these.", [2, 5]),
    "chosen_numbers_in_french": ("Lis chaque titre et choisis-en 3.", [2, 4, 5]),
    "chosen_titles": ("Read each and keep the good ones.", FIVE[1:]),
    "top_k_with_reasons": ("Pick the top 3, and for each say why.", [REASONS[n] for n in (1, 2, 3)]),
    "filter": ("Score each one. Omit those under 0.1.", scores(3)),
    "names": ("List the names in these.", ["Lisbon", "Patagonia", "Martian"]),
    "entities": ("Entités ?", [{"nom": n, "lieu": True} for n in ("Lisbon", "Patagonia", "crater")]),
    "summary": ("Summarise these.", "- Rates and flour are dear\n- A rover digs\n- A glacier melts"),
    "groups": ("Put each in a group.", [[1, 4], [2, 5], [3]]),
    "named_groups": ("Put each in a group.", {"money": [1, 4, 3], "nature": [2, 5]}),
    "new_things": ("Write 4 more like these. Each is short.", ["Ax", "Bee hive", "Cod war", "Dam"]),
    "several_each": ("Write two questions for each.", [f"Question {n}?" for n in range(10)]),
    "ranking": ("Rank each of these.", [3, 1, 2, 5]),
    "ranking_with_reasons": ("Sort these by score.", verdicts([4, 0, 1, 2, 3])),
    "keyed_object": (ASK, {"1": 0.9, "2": 0.1, "3": 0.1}),
    "keyed_lists": (ASK, {"1": [0.9, 0.9, 0.1], "2": [0.1, 0.1, 0.1]}),
    "rows_with_ids": (ASK, [{"id": n, "relevant": True} for n in (1, 2, 3, 4)]),
    "rows_with_numbers": (ASK, [{"artikel": n, "relevant": True} for n in (1, 2, 4, 5)]),
    "rows_with_titles": (ASK, [{"title": title, "relevant": True} for title in FIVE[1:]]),
    "lines_that_skip": (ASK, "1. keep\n2. keep\n4. spike\n5. keep"),
    "lines_with_names": (ASK, lines("Article {n}: {text}", labels(4))),
    "found_things": (
        "For each theme, give a mood.",
        [{"theme": t, "mood": "low"} for t in ("Pay", "Ore", "Ice")],
    ),
    "pros_and_cons": ("Give pros and cons.", "- Pro: varied\n- Pro: short\n- Con: dull\n- Con: old"),
    "citations": ("Answer with sources.", {"answer": "Dear.", "citations": [1, 4, 1]}),
    "aspects": ("Rate the page's range, tone and depth.", [8, 8, 7]),
    "stated_number": ("Forecast our clicks for the next 4 days.", [120, 130, 130, 90]),
    "one_per_other_thing": ("Plan my week, one outing per day.\nI read:", ["Zoo", "Gym", "Spa", "Pub"]),
    "merging": ("Merge these, to one entry per field.", ["Money", "Science", "Sport"]),
    "table": (ASK, "| verdict |\n|---|\n" + lines("| {text} |", labels(5))),
    "prose": (ASK, "I cannot judge these.\n\nTell me about the reader, and I will try again."),
}


@pytest.mark.parametrize("task", NOT_BATCHES)
def test_other_tasks_raise_nothing(task):
    ask, reply = NOT_BATCHES[task]
    assert names(chat(reply if isinstance(reply, str) else json.dumps(reply), f"{ask}\n{NUMBERED}")) == []


def test_instructions_that_get_a_list_back_raise_nothing():
    prompt = "Do each of these:\n1. Read my plan\n2. List its risks\n3. Keep it short"
    assert names(chat("1. It is late\n2. It is dear\n3. Nobody owns it\n4. It is vague", prompt)) == []


def test_items_that_cannot_be_counted_are_not_mistaken_for_another_list():
    prompt = "Le lecteur aime :\n- espace\n- cuisine\n- glace\n\n" + "\n".join(FIVE)
    assert names(chat(json.dumps(scores(5)), prompt)) == []


def test_numbers_taken_from_the_items_raise_nothing():
    assert (
        names(chat("[3.5, 4, 7.25]", "Prix ?\n- Thé 3.50, tarte 4\n- Fermé\n- Soupe 7.25\n- Complet")) == []
    )


def test_instructions_straight_after_the_items_are_read():
    prompt = f"{NUMBERED}\nWrite one slogan for each headline."
    assert names(chat('["Save up", "Dig in", "Kick off", "Bake less"]', prompt)) == MISCOUNT


def test_a_list_in_sections_is_one_batch():
    prompt = f"{ASK}\nMorning:\n{lines('- {text}', TITLES[:5])}\nEvening:\n{lines('- {text}', TITLES[5:])}"
    assert names(chat(verdicts(range(8)), prompt)) == []


@pytest.mark.parametrize(
    "fields",
    [
        {"finish": "length"},
        {"finish": "refusal"},
        {"failure": "cut_stream"},
        {"finish": None, "ending": "abandoned"},
        {"pending": True},
    ],
)
def test_a_reply_that_is_not_whole_raises_nothing(fields):
    assert names(chat("keep\nspike\nkeep", PROMPT, **fields)) == []


def test_an_agents_step_is_not_its_answer():
    assert names(*agent(("search", {"queries": ["money", "planets"]}, "Nothing."), prompt=PROMPT)) == []


@pytest.mark.parametrize(
    ("order", "expected", "first"),
    [
        ([0, 2, 3, 4, 5, 6, 7, 7], SHIFT, 2),
        ([1, 2, 3, 4, 5, 6, 7, 0], SHIFT, 1),
        ([0, 1, 2, 2, 3, 4, 5, 6], SHIFT, 4),
        ([0, 1, 4, 5, 6, 7, 7, 7], SHIFT, 3),
        ([0, 2, 3, 4, 4, 5, 6, 7], SHIFT, 2),
        ([0, 1, 2, 4, 5, 6, 7], BOTH, 4),
        ([0, 1, 2, 3, 4, 5, 7], BOTH, 7),
        ([0, 1, 1, 2, 3, 4, 5, 6, 7], BOTH, 3),
    ],
)
def test_a_shift_is_named_where_it_begins(order, expected, first):
    found = batch_findings([chat(verdicts(order), f"{ASK}\n{lines('{n}. {text}', TITLES)}")])
    assert [finding.name for finding in found] == expected
    assert all(f'at item {first} "{TITLES[first - 1]}"' in finding.evidence for finding in found)


@pytest.mark.parametrize(("order", "expected"), [([0, 1, 2, 3], []), ([0, 2, 3, 3], SHIFT)])
def test_a_shift_is_seen_in_a_script_without_spaces(order, expected):
    titles = ["央行再次加息", "火星车发现粘土", "前锋转会里斯本", "面包店缺少面粉"]
    reasons = ["关于央行的决定", "火星探测", "球员转会", "面粉短缺"]
    assert names(chat(verdicts(order, reasons), lines("{n}、{text}", titles))) == expected


HEALTHY_REASONS = {
    "generic": ["Fits well", "Off topic", "Off topic", "Fits well", "Too old"],
    "naming_the_interest": ["Not on the rover", "The rover", "No rover", "No rover", "No rover"],
    "comparing": [REASONS[0], *(f"Weaker than '{title}'" for title in FIVE[:4])],
    "describing_both": [REASONS[0], *(f"{REASONS[n]}, after {FIVE[n - 1]}" for n in range(1, 5))],
    "one_swap": [REASONS[n] for n in (0, 2, 1, 3, 4)],
}


@pytest.mark.parametrize("kind", HEALTHY_REASONS)
def test_reasons_that_have_not_slipped_raise_nothing(kind):
    assert names(chat(verdicts(range(5), HEALTHY_REASONS[kind]), PROMPT)) == []


def test_items_that_resemble_each_other_raise_nothing():
    titles = ["Bank lifts rates", "Bank hike hits loans", "Hike hits mortgages", "Mortgages, loans dearer"]
    reasons = ["A bank hike", "The hike and mortgages", "Mortgages and loans", "Dearer rates"]
    assert names(chat(verdicts(range(4), reasons), f"{ASK}\n{lines('- {text}', titles)}")) == []


@pytest.mark.parametrize(
    ("reply", "evidence"),
    [
        (
            "[0.5, 0.5, 0.1, 0.2]",
            f'4 answers for 5 items; the first left without an answer is item 5 "{TITLES[4]}"',
        ),
        ("[1, 1, 0, 0, 1, 7]", "6 answers for 5 items; the first without an item is answer 6: 7"),
        (
            lines("- yes: {text}", [REASONS[n] for n in (0, 2, 3, 4, 5)]),
            f'the answers slip at item 2 "{TITLES[1]}", paired with yes: {REASONS[2]}, '
            f'which describes item 3 "{TITLES[2]}"',
        ),
    ],
)
def test_the_evidence_quotes_what_is_off(reply, evidence):
    assert [finding.evidence for finding in batch_findings([chat(reply, PROMPT)])] == [evidence]


def test_a_finding_names_its_call():
    calls = [http("[1]"), failed("server_error", PROMPT), chat(json.dumps(rows(4)), PROMPT)]
    assert [finding.call for finding in batch_findings(calls)] == [2]


def test_the_order_of_calls_does_not_order_the_findings():
    calls = [chat(json.dumps(rows(count)), PROMPT) for count in (6, 3, 4)]
    one_way, other_way = ([it.evidence for it in batch_findings(order)] for order in (calls, calls[::-1]))
    assert len(one_way) == 3
    assert one_way == other_way


def test_a_reply_with_no_list_leaves_the_prompt_unread(monkeypatch):
    monkeypatch.setattr("harness.findings.batches.Prompt", lambda *texts: pytest.fail("it was read"))
    assert names(chat("keep", PROMPT), chat('{"score": 1}', PROMPT)) == []


def test_a_slip_is_found_in_a_large_batch():
    titles = [f"Report on topic{n} " + "with a long body of text " * 200 for n in range(1000)]
    reply = verdicts([n for n in range(1000) if n != 700], [f"About topic{n}" for n in range(1000)])
    found = batch_findings([chat(reply, f"{ASK}\n{lines('{n}. {text}', titles)}")])
    assert ["item 701 " in finding.evidence for finding in found] == [True, True]


@pytest.mark.parametrize(
    "piece", ["[", '["', '[{"a":', "<a>", "<a ", "- x\n\nb\n", "1. x\n", " ", "one ", "\n"]
)
def test_a_long_run_of_one_marker_is_read(piece):
    text = piece * (100_000 // len(piece))
    found = names(chat("[0.5, 0.5]", text), chat(text, PROMPT), chat("a\nb", f"1.\n{text}"))
    assert set(found) <= set(MISCOUNT)


def test_an_item_may_have_many_lines():
    prompt = f"{PROMPT}\n6. A log\n" + "one more line of the log\n" * 200_000
    assert names(chat(json.dumps(rows(5)), prompt)) == MISCOUNT


def test_a_long_agent_reads_its_prompt_once(monkeypatch):
    read = mock.Mock(wraps=Prompt)
    monkeypatch.setattr("harness.findings.batches.Prompt", read)
    prompt = f"{ASK}\n{lines('{n}. {text}', [f'Report on topic{n} ' * 50 for n in range(500)])}"
    calls = agent(*[("search", {"queries": [f"q{n}", "x"]}, "None.") for n in range(200)], prompt=prompt)
    for call in calls:
        call.tool_calls, call.text = [], "- Looking\n- Still looking"
    batch_findings(calls)
    assert read.call_count == 1


@quick
@given(st.sampled_from(sorted(ITEM_FORMS)), st.sampled_from(sorted(ANSWER_FORMS)), st.integers(3, 8))
def test_any_items_and_answers_mismatch_only_when_the_counts_differ(items, answers, count):
    found = names(chat(ANSWER_FORMS[answers](count), f"{ASK}\n\n{ITEM_FORMS[items]}"))
    assert found == ([] if count == 5 else MISCOUNT)


@quick
@given(json_values, st.text('1234.-*[]{}<>/":, \nab'))
def test_no_text_gives_another_finding_or_an_error(value, text):
    calls = [chat(json.dumps(value), PROMPT + text, reply_schema=value), chat(text, text), chat(text, PROMPT)]
    assert set(names(*calls)) <= set(BOTH)
