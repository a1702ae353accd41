"""The manual's commands and code run as they are printed, and its generated pages are current."""

import re
import shlex
from pathlib import Path

import api_reference
import config_reference
import pyarrow as pa
import pytest
from support import clustered_triples, command, write_rows

ROOT = Path(__file__).parents[1]
PAGES = ROOT / "README.md", *ROOT.glob("docs/*.md")


def blocks(page, language):
    found = re.findall(r"```(\w*)\n(.*?)```", (ROOT / page).read_text(), re.DOTALL)
    return [text for own, text in found if own == language]


def renamed(**names):
    """A stand-in for a page's graph, with the names that the page asks about."""
    return [[names.get(part, part) for part in triple] for triple in clustered_triples()]


def write_splits(folder, triples, suffix):
    folder.mkdir(exist_ok=True)
    for split, rows in (("valid", triples[:150]), ("test", triples[150:300])):
        write_rows(folder / f"{split}{suffix}", rows)
    write_rows(folder / f"train{suffix}", triples[300:])


def run_all(lines, folder, **options):
    ours = [line for line in lines if line.startswith(("pbg-rs ", "torchbiggraph_"))]
    assert len(ours) >= 4
    for line in ours:
        result = command(*shlex.split(line, comments=True), cwd=folder, **options)
        assert result.returncode == 0 and "Warning" not in result.stderr, result.stderr


def test_the_readmes_commands_run(tmp_path):
    write_rows(tmp_path / "edges.tsv", renamed(e1="alice", r0="knows"))
    write_splits(tmp_path / "fb15k", clustered_triples(), ".tsv")
    (tmp_path / "configs").symlink_to(ROOT / "configs")
    lines = "".join(blocks("README.md", "")).splitlines()
    run_all(lines, tmp_path, env={"PBG_RS_DATA": str(tmp_path)})


def test_the_readmes_code_runs(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    columns = zip(*renamed(e1="alice", r0="knows"), strict=True)
    frame = pa.table(dict(zip(("head", "relation", "tail"), columns, strict=True)))
    exec("".join(blocks("README.md", "python")), {"frame": frame})
    assert (tmp_path / "run" / "model" / "checkpoint_version.txt").exists()


def test_the_tutorial_runs(tmp_path, monkeypatch):
    names = {"e1": "antibiotic", "r0": "treats", "e2": "experimental_model_of_disease"}
    write_splits(tmp_path, renamed(**names), ".txt")
    run_all(re.findall(r"(?m)^\$ (.*)", "".join(blocks("docs/tutorial.md", "console"))), tmp_path)
    monkeypatch.chdir(tmp_path)
    exec("".join(blocks("docs/tutorial.md", "python")), {})
    assert (tmp_path / "shortlist.csv").read_text().startswith("head,relation,tail")


@pytest.mark.parametrize(("page", "tool"), [("config", config_reference), ("api", api_reference)])
def test_a_generated_page_is_current(page, tool):
    assert (ROOT / "docs" / f"{page}.md").read_text() == tool.reference()


def test_links_lead_to_pages_and_headings():
    def anchors(page):
        headings = re.findall(r"(?m)^#+ (.*)", page.read_text())
        return {re.sub(r"[^\w -]", "", text).lower().replace(" ", "-") for text in headings}

    for page in PAGES:
        for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text()):
            target = page.parent / path if path else page
            assert target.exists() and (not anchor or anchor in anchors(target)), (page, anchor)
