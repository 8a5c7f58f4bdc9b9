"""The tutorials' pages match their sources, and their build can fail. `vignettes/build.py --check` executes them."""

import re
import runpy
from pathlib import Path

import pytest

FOLDER = Path(__file__).parents[1] / "vignettes"
SOURCES = sorted((FOLDER / "source").glob("*md"))


def words(path):
    """The prose and the visible code, without output, figures or the fences' options."""
    text = path.read_text(encoding="utf-8")
    text = re.sub(r'^```( ?text|python tags=\["hide"\]|\{r, include = FALSE\})\n.*?^```$', "", text, flags=re.M | re.S)
    return re.sub(r"^(```|!\[).*", "", text, flags=re.M).split()


@pytest.mark.parametrize("source", SOURCES, ids=lambda source: source.stem)
def test_the_page_is_listed_and_up_to_date(source):
    page = FOLDER / f"{source.stem}.md"
    assert words(page) == words(source), f"run: python vignettes/build.py {source.stem}"
    assert f"({page.name})" in (FOLDER / "README.md").read_text(encoding="utf-8")
    shown = re.findall(r"!\[.+\]\((.+)\)", page.read_text(encoding="utf-8"))
    assert {FOLDER / name for name in shown} == set(FOLDER.glob(f"figures/{source.stem}_*"))


@pytest.mark.parametrize("code", ["raise ValueError('amiss')", "import warnings\nwarnings.warn('amiss')"])
def test_an_error_or_a_warning_fails_the_build(code, tmp_path):
    for name in ("ipykernel", "jupytext", "nbconvert"):
        pytest.importorskip(name, reason="the docs extra is not installed")
    (source := tmp_path / "faulty.md").write_text(f"```python\n{code}\n```\n")
    passed, message = runpy.run_path(str(FOLDER / "build.py"))["build"](source, check=True)
    assert not passed and "amiss" in message
