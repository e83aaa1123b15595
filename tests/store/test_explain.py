import random

from hypothesis import given
from hypothesis import strategies as st

from harness.explain.edits import word_edits
from harness.explain.masks import mask_for
from harness.store.nearest import nearest
from tests.support.properties import quick


def test_an_edit_shows_its_words_within_their_line():
    before = "You rank news.\nGive one score per article, in order.\nBe brief."
    [edit] = word_edits("p", before, before.replace("article,", "article id,"))
    assert (edit.before, edit.after) == (
        "Give one score per article, in order.",
        "Give one score per article id, in order.",
    )
    assert (edit.removed, edit.added) == (["article,"], ["article id,"])


@quick
@given(st.text("ab \n", max_size=40), st.text("ab \n", max_size=40))
def test_every_difference_is_shown(before, after):
    edits = word_edits("p", before, after)
    assert bool(edits) == (before != after)
    assert all(edit.removed or edit.added for edit in edits)


def test_the_nearest_is_found_among_many():
    chance = random.Random(0)
    words = [f"w{n}" for n in range(300)]
    texts = [" ".join(chance.choices(words, k=60)) for _ in range(1000)]
    recordings = [{"system": "Be brief.", "user": text} for text in texts]
    misses = [{"system": "Be terse.", "user": text} for text in texts[::10]]
    assert list(nearest(misses, recordings)) == recordings[::10]


def test_a_mask_is_offered_only_when_it_covers_the_whole_difference():
    assert (
        mask_for([("On 2026-01-01, be brief.", "On 2026-02-02, be brief.")]) == r"(?<=\bOn )\d{4}-\d\d-\d\d"
    )
    assert mask_for([("On 2026-01-01, be brief.", "On 2026-02-02, be terse.")]) is None
    assert mask_for([(None, "2026-01-01")]) is None
