"""The masks that are offered cover what varied, and nothing else."""

import re
import tomllib

import pytest
from hypothesis import given
from hypothesis import strategies as st

from harness.explain.masks import Field, are_equal, mask_for, masks_for, setting
from tests.support.properties import quick


@pytest.mark.parametrize(
    ("template", "values"),
    [
        ("HEAD is now at @ Fix it", ["3fa9c1e", "b7710d2", "1234567"]),
        ("3 passed in @s", ["0.720", "1.05", "12.3"]),
        ("It took @ms", ["7", "120", "33"]),
        ("-rw-r--r-- 1 ann staff 12 @ a.py", ["Dec 31 23:59", "Feb  2 01:00", "Mar 10 7:15"]),
        (
            "GET /logs?since=@&n=5",
            ["2026-12-31T10%3A00%3A00", "2027-02-01T11%3A01%3A01", "2028-01-01T00%3A00%3A09"],
        ),
        ('{"job_id": "job_@"}', ["Xk3-9aQ_b", "p0LmZ7-tt", "-aaaaBBBB"]),
        (
            "It's\n\t@",
            ["Thu Dec 31 10:00:00 UTC 2026", "Mon Feb  1 11:01:01 UTC 2027", "Sat Jan  1 00:00:00 UTC 2028"],
        ),
        ("Date: @", ["12/31/2026", "2/1/2027", "1/1/2028"]),
        ("see log-@.txt", ["2026-12-31", "2027-02-01", "2028-01-01"]),
        ("@", ["2026-12-31", "2027-02-01", "2028-01-01"]),
    ],
)
def test_a_mask_from_two_runs_covers_a_third(template, values):
    first, second, third = (template.replace("@", value) for value in values)
    masks = tomllib.loads(setting("mask", masks_for([(first, second)])))["mask"]
    assert len(masks) == 1
    assert are_equal(masks, (first, third))


def test_a_mask_leaves_a_like_value_that_stayed_the_same():
    template = "Today's date is {}. The due date is {}."
    masks = masks_for(
        [(template.format("2026-01-01", "2025-05-05"), template.format("2026-02-02", "2025-05-05"))]
    )
    recorded = template.format("2026-01-01", "2025-05-05")
    assert are_equal(masks, (recorded, template.format("2026-03-03", "2025-05-05")))
    assert not are_equal(masks, (recorded, template.format("2026-01-01", "2025-06-06")))


def test_the_mask_for_a_temporary_folder_leaves_the_names_beneath_it():
    mask = mask_for([("Work in /tmp/tmpa1b2c3d4/work", "Work in /tmp/tmpzz_9y8x7/work")])
    assert are_equal([mask], ("Work in /tmp/tmpa1b2c3d4/work", "Work in /tmp/tmpqqqqqqqq/work"))
    assert not are_equal([mask], ("Work in /tmp/tmpa1b2c3d4/work", "Work in /tmp/tmpqqqqqqqq/secrets/prod"))


@pytest.mark.parametrize("texts", [("Be brief.", "Be terse."), ("Items 1, 2", "Items 2, 1"), ("7", "9")])
def test_other_words_another_order_and_a_bare_number_get_no_mask(texts):
    assert masks_for([texts]) == []


def test_outside_the_proof_a_changed_number_is_an_edit():
    assert mask_for([("Use 3 sentences.", "Use 5 sentences.")]) is None


def test_cases_that_each_have_their_own_words_share_a_mask():
    words = [letter * 8 for letter in "abcdefghijkl"]
    pairs = [(f"{word} 10:00:00 is the time", f"{word} 11:01:01 is the time") for word in words]
    assert len(masks_for(pairs)) == 1


@quick
@given(st.text(max_size=12), st.text(max_size=12))
def test_any_text_beside_a_spot_gives_a_mask_that_can_be_pasted(left, right):
    texts = f"{left} 2026-01-01 {right}", f"{left} 2026-02-02 {right}"
    for mask in tomllib.loads(setting("mask", masks_for([texts])))["mask"]:
        assert re.search(mask, texts[0])


def test_a_duration_is_tied_to_words_past_a_steady_digit():
    masks = masks_for([("ok shop/v2\t0.123s", "ok shop/v2\t0.456s")])
    assert masks == [r"(?<=\bshop/v2\t)\d+\.\d+(?=s)"]


@pytest.mark.parametrize(("place", "count"), [("result", 1), ("system", 0)])
def test_a_duration_may_be_the_same_by_chance_only_where_it_also_varied(place, count):
    fields = [Field("took 3s", "took 4s", "result"), Field("took 30s", "took 30s", place)]
    assert len(masks_for(fields)) == count


def test_a_duration_with_no_words_hides_no_other():
    assert masks_for([("- 3s", "- 4s"), ("Fail over 30s", "Fail over 30s")]) == []


def test_a_steady_date_is_not_excused_for_being_today():
    assert masks_for([("Date: 2026-01-01", "Date: 2026-02-02"), ("Cutoff Date: 2026-01-01",) * 2]) == []


def test_the_words_before_a_value_are_whole_and_no_part_of_an_id():
    made = "Made 0a1b2c3d-1111-2222-3333-44444aaacff0 in {}s"
    assert masks_for([(made.format(1), made.format(2))]) == [r"(?<=\bin )\d+(?=s)"]


def test_a_mask_that_another_covers_is_dropped():
    pairs = [(f"{words} 1s", f"{words} 2s") for words in ("passed in", "7 in")]
    assert masks_for(pairs) == [r"(?<=\bin )\d+(?=s)"]
