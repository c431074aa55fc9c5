"""The manual's pages, and the fenced blocks, headings and links in them."""

import functools
import re
import textwrap
from dataclasses import dataclass

from support import ROOT

PAGES = sorted(
    str(path.relative_to(ROOT))
    for pattern in ("README.md", "docs/*.md", "examples/*/README.md")
    for path in ROOT.glob(pattern)
)
HEADING = r"^#+ (?P<heading>[^\n]+)$"
FENCED = r"^ *(?P<fence>`{3,}|~{3,})(?P<language>[^\n]*)\n(?P<code>.*?)^ *(?P=fence)$"
PARTS = re.compile(f"{HEADING}|{FENCED}", re.MULTILINE | re.DOTALL)


@dataclass(frozen=True)
class Block:
    page: str
    anchor: str
    line: int
    language: str
    code: str

    def __str__(self):
        return f"{self.page}:{self.line}"


def anchor_of(heading):
    """As GitHub makes it."""
    return re.sub(r"[^\w\- ]", "", heading.lower()).replace(" ", "-")


def text_of(page):
    return (ROOT / page).read_text()


@functools.cache
def all_blocks():
    found = []
    for page in PAGES:
        text, anchor = text_of(page), ""
        for part in PARTS.finditer(text):
            if part["heading"]:
                anchor = anchor_of(part["heading"])
            else:
                line = text.count("\n", 0, part.start()) + 1
                found.append(
                    Block(page, anchor, line, part["language"], textwrap.dedent(part["code"]))
                )
    return found


def blocks(place, phrase=""):
    """Those that have the phrase, on a page or under `page#anchor`."""
    return [
        it
        for it in all_blocks()
        if place in (it.page, f"{it.page}#{it.anchor}") and phrase in it.code
    ]


def block(place, phrase):
    """The only one that has the phrase, or else the one that has nothing more."""
    found = blocks(place, phrase)
    found = [it for it in found if it.code.strip() == phrase] or found
    assert len(found) == 1, f"{len(found)} blocks of {place} have {phrase!r}"
    return found[0]


def blocks_in(language):
    return [it for it in all_blocks() if it.language == language]


def anchors(page):
    return {anchor_of(it["heading"]) for it in PARTS.finditer(text_of(page)) if it["heading"]}


def relative_links(page):
    prose = re.sub(FENCED, "", text_of(page), flags=re.MULTILINE | re.DOTALL)
    targets = re.findall(r"\]\(([^)\s]+)\)", re.sub(r"`[^`\n]*`", "", prose))
    return [target for target in targets if not re.match(r"[a-z]+:", target)]


def replaced(code, old, new):
    """For what a reader has to replace too, such as a host's name."""
    assert old in code, f"the sample no longer has {old!r}"
    return code.replace(old, new)
