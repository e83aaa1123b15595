import pytest

import harness
from harness.errors import UsageError
from harness.suites.suite import ATTRIBUTE


def declare(**options):
    def demo(case):
        pass

    return getattr(harness.suite(**{"cases": [harness.Case(input="a")]} | options)(demo), ATTRIBUTE)


def test_all_public_names_are_there():
    assert all(getattr(harness, name) for name in harness.__all__)


def test_a_case_with_no_id_is_named_for_its_input(tmp_path):
    [(one, digest)] = declare().load(tmp_path)
    [(other, relabelled)] = declare(cases=[harness.Case(input="a", expected="A")]).load(tmp_path)
    assert one.id == other.id != ""
    assert digest != relabelled


@pytest.mark.parametrize(
    ("options", "said"),
    [
        ({"cases": []}, "no cases"),
        ({"cases": [{"input": "a"}]}, "harness.Case"),
        ({"cases": [harness.Case(input="a")] * 2}, "cases 1 and 2 have one input and no id"),
        ({"metrics": [lambda output: 1]}, r"\(case, output\)"),
        ({"metrics": [lambda c, o: 1, lambda c, o: 2]}, "two metrics are named"),
        ({"variants": {"a": {"model": "x"}}}, "unexpected keyword argument 'model'"),
        ({"variants": {"a": {}, "A": {}}}, "letter case"),
        ({"now": "yesterday"}, "is not a time"),
    ],
)
def test_a_mistake_is_named(tmp_path, options, said):
    with pytest.raises(UsageError, match=said):
        declare(**options).load(tmp_path)
