"""The manual says what the product does: its examples run, and its generated pages are current."""

import json
import re
import runpy
import subprocess
import sys
from pathlib import Path

import pytest

from agentd.app.cases.case import read_case
from tests.support.settings import URL, loaded, scratch_folder, write  # noqa: F401

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", ROOT / "CONTRIBUTING.md", *sorted((ROOT / "docs").glob("*.md"))]


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", page.read_text(), re.MULTILINE | re.DOTALL)


def file_name(block):
    """A block that starts with `# name.ext` is a file that the page's commands use."""
    return (match := re.match(r"# (\w+\.\w+)\n", block)) and match[1]


def each(language):
    """Those of the tutorial build on each other, so it has a test of its own."""
    pages = [page for page in PAGES if page.stem != "tutorial"]
    found = ((page, number, block) for page in pages for number, block in enumerate(blocks(page, language), 1))
    return [pytest.param(page, block, id=f"{page.stem}-{number}") for page, number, block in found]


def test_the_generated_pages_are_current():
    for path, text in runpy.run_path(str(ROOT / "docs/generate.py"))["pages"]().items():
        assert path.read_text() == text, "run `make docs`"


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.stem)
def test_links_lead_somewhere(page):
    for target, anchor in re.findall(r"\]\((?!https:)([^)#]*)#?([^)]*)\)", page.read_text()):
        path = page.parent / target if target else page
        assert path.exists(), target
        if anchor:
            headings = re.findall(r"^#+ (.*)", path.read_text(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", each.lower()).replace(" ", "-") for each in headings]


@pytest.mark.parametrize(("page", "block"), each("python"))
def test_python_examples_run(agentd, page, block):
    run = subprocess.run([sys.executable, write("example.py", block)], env=agentd.env, capture_output=True, text=True)
    assert run.returncode == 0, run.stderr


def is_a_case(example):
    return example.values[1].startswith("# tests/")


@pytest.mark.parametrize(("page", "block"), [example for example in each("yaml") if is_a_case(example)])
def test_cases_can_be_read(page, block):
    assert read_case(Path(write("case.yaml", block))).model_fields_set


@pytest.mark.parametrize(("page", "block"), [example for example in each("yaml") if not is_a_case(example)])
def test_yaml_examples_are_valid_settings(page, block):
    servers = [{"name": name, "endpoint": URL} for name in set(re.findall(r"server: (\w+)", block))]
    rest = {"intelligence": {"endpoints": URL}, "mcp": {"servers": servers}}
    rest |= {} if "workflows:" in block else {"agent": {"instruction": "Work."}}
    secrets = dict.fromkeys(re.findall(r"secret:(\w+)", block), "a-secret-value")
    secrets["DATABASE_URL"] = "postgresql://127.0.0.1/unused"
    settings = loaded(
        "-c", write("rest.json", json.dumps(rest)), "-c", write("example.yaml", block), **secrets
    ).settings
    assert settings.workflows or settings.agent.instruction


@pytest.mark.parametrize(("page", "block"), each("console"))
def test_console_examples_print_what_they_show(bash, page, block):
    for source in filter(file_name, blocks(page, "(?:yaml|python)")):
        write(file_name(source), source)
    lines = block.splitlines(keepends=True)
    script = "".join(line.removeprefix("$ ") for line in lines if line.startswith("$ "))
    run = bash(f"set -e\n{script}")
    assert (run.returncode, run.stdout) == (0, "".join(line for line in lines if not line.startswith("$ "))), run.stderr


def test_the_index_leads_to_every_page():
    index = ROOT / "docs/README.md"
    linked = set(re.findall(r"\]\(([\w-]+\.md)", index.read_text()))
    assert linked == {page.name for page in index.parent.glob("*.md")} - {index.name}
