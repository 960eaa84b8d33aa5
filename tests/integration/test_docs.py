"""The manual's examples run, its links resolve, and its generated pages are current."""

import re
import runpy
import shlex
import shutil
from pathlib import Path
from unittest.mock import patch

import pytest

import bnspark
from bnspark.cli import main
from bnspark.learning.structure.learners import STRUCTURE_LEARNERS
from bnspark.learning.structure.scores.count_scores import SCORE_CONFIGS
from bnspark.sources.formats import FILE_FORMATS

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
EXAMPLE_BLOCK = re.compile(r"^```(python|bash)\n(.*?)^```", re.MULTILINE | re.DOTALL)
RELATIVE_LINK = re.compile(r"\]\((?!https?:)([^)#\s]*)(?:#([^)\s]+))?\)")


@pytest.fixture(scope="module")
def example_directory(tmp_path_factory):
    """A directory with the table `machines.parquet` and the result `model`, which the examples assume."""
    directory = tmp_path_factory.mktemp("example")
    shutil.copytree(ROOT / "scripts" / "example", directory / "scripts" / "example")
    shutil.copytree(ROOT / "conf", directory / "conf")
    network_path = str(directory / "scripts" / "example" / "machines.bif")
    table_path = str(directory / "machines.parquet")
    assert main(["sample", network_path, "--rows", "50000", "--output", table_path, "--quiet"]) == 0
    assert main(["learn", table_path, "--output", str(directory / "model"), "--quiet"]) == 0
    return directory


@pytest.fixture
def restore_registries():
    """Remove the components that an example registers."""
    with patch.dict(SCORE_CONFIGS), patch.dict(STRUCTURE_LEARNERS), patch.dict(FILE_FORMATS):
        yield


def list_anchors(page):
    """Return the anchor that GitHub generates for each heading of `page`."""
    headings = re.findall(r"^#+ (.+)", page.read_text(), re.MULTILINE)
    return [re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings]


@pytest.mark.usefixtures("restore_registries")
@pytest.mark.parametrize(
    "page", [page for page in PAGES if EXAMPLE_BLOCK.search(page.read_text())], ids=lambda page: page.name
)
def test_examples_run(page, example_directory, tmp_path, monkeypatch, request):
    monkeypatch.chdir(shutil.copytree(example_directory, tmp_path / "page"))
    namespace = {"__name__": "__main__"}
    for language, code in EXAMPLE_BLOCK.findall(page.read_text()):
        if language == "python":
            if re.search(r"\bspark\b|pyspark", code):
                namespace["spark"] = request.getfixturevalue("spark")
            exec(compile(code, str(page), "exec"), namespace)
            continue
        for line in code.replace("\\\n", " ").splitlines():
            arguments = shlex.split(line, comments=True)
            if arguments[:1] == ["bnspark"]:
                assert main(arguments[1:]) == 0, line


@pytest.mark.parametrize("page", [*PAGES, ROOT / "CHANGELOG.md"], ids=lambda page: page.name)
def test_links_resolve_to_files_and_headings(page):
    for relative_path, anchor in RELATIVE_LINK.findall(page.read_text()):
        target = page.parent / relative_path if relative_path else page
        assert target.exists()
        if anchor:
            assert anchor in list_anchors(target)


def test_settings_page_is_current():
    script = runpy.run_path(str(ROOT / "scripts" / "settings_page.py"))
    assert script["PAGE"].read_text() == script["render_page"](), "Run python scripts/settings_page.py"


def test_api_reference_is_current():
    script = runpy.run_path(str(ROOT / "scripts" / "api_reference.py"))
    assert script["PAGE"].read_text() == script["render_page"](), "Run python scripts/api_reference.py"


def test_api_reference_documents_all_public_names():
    public_names = [f"bnspark.{name}" for name in bnspark.__all__]
    public_names += [f"Model.{name}" for name in dir(bnspark.Model) if not name.startswith("_")]
    reference = (ROOT / "docs" / "api.md").read_text()
    assert [name for name in public_names if f"# `{name}`" not in reference] == []
