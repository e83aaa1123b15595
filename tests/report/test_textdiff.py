import re

from hypothesis import given, settings
from hypothesis import strategies as st

from harness.textdiff import changes, highlight

texts = st.text("ab \n,", max_size=30)


def marked(pieces):
    return [text for text, changed in pieces if changed]


@settings(derandomize=True, database=None, deadline=None)
@given(texts, texts)
def test_the_pieces_are_the_texts_and_the_unmarked_ones_are_shared(before, after):
    old, new = highlight(before, after)
    assert ["".join(text for text, _ in side) for side in (old, new)] == [before, after]
    assert [text for text, changed in old if not changed] == [text for text, changed in new if not changed]


def test_one_word_in_a_long_text_is_marked_alone():
    filler = "and so on " * 5000
    old, new = highlight(f"{filler}yes {filler}", f"{filler}no {filler}")
    assert (marked(old), marked(new)) == (["yes"], ["no"])


def test_edits_far_apart_are_marked_alone():
    middle = "and so on " * 200
    old, new = highlight(f"a 1 {middle}x {middle}z 1", f"a 2 {middle}{middle}z 2")
    assert (marked(old), marked(new)) == (["1", "x ", "1"], ["2", "2"])


@settings(derandomize=True, database=None, deadline=None)
@given(texts, texts)
def test_what_lies_between_the_changes_is_shared_however_long_the_texts(before, after):
    rebuilt, at = "", 0
    for change in changes(before * 3, after * 3, re.compile(".", re.DOTALL), most_tokens=4):
        rebuilt += (before * 3)[at : change.old.start] + (after * 3)[change.new]
        at = change.old.stop
    assert rebuilt + (before * 3)[at:] == after * 3


def test_a_stretch_too_long_to_match_is_marked_whole():
    assert marked(highlight("a\n" * 5000, "b\n" * 5000)[1]) == ["b\n" * 4999 + "b"]
