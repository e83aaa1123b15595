"""Each Python example in the manual runs, and the figures in it are those of the baselines."""

import re
from pathlib import Path

import pytest

from harness.baselines.baseline import read_baseline
from harness.baselines.files import baseline_names
from harness.settings import Project

REPOSITORY = Path(__file__).parents[1]
PAGES = [REPOSITORY / "README.md", *sorted((REPOSITORY / "docs").rglob("*.md"))]
OTHER_PAGES = [REPOSITORY / name for name in ("CHANGELOG.md", "CONTRIBUTING.md", "examples/README.md")]


def blocks(page):
    return re.findall(r"^```python\n(.*?)^```", page.read_text(encoding="utf-8"), re.MULTILINE | re.DOTALL)


@pytest.mark.parametrize("page", [page for page in PAGES[1:] if blocks(page)], ids=lambda page: page.name)
def test_examples_run(project, page):
    for number, block in enumerate(blocks(page)):
        project.write(f"test_example_{number}.py", block)
    if re.search(r"@harness\.suite|mark\.replay", "".join(blocks(page))):
        project.record()
        receipt = project.receipt()
        rows = [row for suite in receipt.get("suites", ()) for row in suite["card"]["rows"]]
        assert not [row for row in rows if row.get("layer") in ("app", "scorer") or row.get("failed")]
        assert all(test["outcome"] == "passed" for test in receipt.get("tests", ()))
    else:
        project.pytest(code=5)  # imported without error, and no test in them


def test_the_readme_shows_the_triage_suite():
    assert blocks(PAGES[0]) == [(REPOSITORY / "examples/triage/test_triage.py").read_text()]


@pytest.mark.parametrize("page", PAGES + OTHER_PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for target, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text(encoding="utf-8")):
        path = page.parent / target if target else page
        assert path.exists(), target
        if anchor:
            headings = re.findall(r"^#+ (.*)", path.read_text(encoding="utf-8"), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", title).lower().replace(" ", "-") for title in headings]


@pytest.mark.parametrize("name", baseline_names(Project.at(REPOSITORY)))
def test_the_published_figures_are_the_baselines(name):
    baseline, page = (
        read_baseline(Project.at(REPOSITORY), name),
        (REPOSITORY / "examples/README.md").read_text(),
    )
    [line] = [line for line in page.splitlines() if line.startswith(f"| `{name}` |")]
    figures = [f"{figure.value:.1%}" for figure in baseline.figures.values()]
    assert re.findall(r"[\d.]+%", line) == figures
