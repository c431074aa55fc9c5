"""No block of the manual is overlooked, and no link leads nowhere."""

import importlib
import os
from pathlib import Path

import pytest

from manual.exempt import EVERY, NOT_RUN, RUN_BY_ANOTHER_TEST
from manual.pages import PAGES, all_blocks, anchors, block, blocks, relative_links
from support import ROOT

# test_data.py takes every block in these.
DATA_LANGUAGES = {"json", "toml", "yaml"}


def marked_blocks():
    for file in Path(__file__).parent.glob("test_*.py"):
        for test in vars(importlib.import_module(f"manual.{file.stem}")).values():
            for mark in getattr(test, "__dict__", {}).get("pytestmark", []):
                if mark.name == "runs":
                    yield from (block(mark.args[0], phrase) for phrase in mark.args[1:])


def test_each_block_is_run_or_has_a_reason_why_not():
    exempt = {it for key in RUN_BY_ANOTHER_TEST | NOT_RUN for it in blocks(*key)}
    known = exempt | set(marked_blocks())

    left = [str(it) for it in all_blocks() if it not in known and it.language not in DATA_LANGUAGES]

    assert not left, "give each a test with the mark `runs`, or a line in tests/manual/exempt.py"


def test_no_exemption_has_outlived_its_block_or_its_test():
    keys = RUN_BY_ANOTHER_TEST | NOT_RUN

    assert [key for key in keys if key[1] != EVERY and not blocks(*key)] == []
    for (place, _), test in RUN_BY_ANOTHER_TEST.items():
        assert place.partition("#")[0] in (ROOT / test).read_text()


def leads_somewhere(page, link):
    path, _, anchor = link.partition("#")
    target = os.path.normpath(Path(page).parent / path) if path else page
    return (ROOT / target).exists() and (not anchor or anchor in anchors(target))


def test_each_relative_link_leads_to_a_file_and_a_heading():
    links = [(page, link) for page in PAGES for link in relative_links(page)]

    assert ("docs/README.md", "start.md") in links
    assert [it for it in links if not leads_somewhere(*it)] == []


@pytest.mark.parametrize("link", ["nowhere.md", "start.md#nowhere", "#nowhere"])
def test_a_broken_link_would_be_noticed(link):
    assert not leads_somewhere("docs/README.md", link)


def test_the_index_lists_each_page():
    listed = {f"docs/{link}" for link in relative_links("docs/README.md")} | {"docs/README.md"}

    assert [page for page in PAGES if page.startswith("docs/") and page not in listed] == []
