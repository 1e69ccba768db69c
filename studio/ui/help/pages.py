"""The pages of the manual: the README and the Markdown files that it links to."""

import re
from dataclasses import dataclass
from functools import cache
from pathlib import Path

from markdown_it import MarkdownIt

import studio
from studio.resource_files import get_resource

INDEX_NAME = "README.md"


@dataclass(frozen=True)
class Section:
    """A heading and the Markdown source up to the next heading. `level` is 1 for a page's title."""

    title: str
    anchor: str
    level: int
    text: str


@dataclass(frozen=True)
class Page:
    path: Path
    html: str
    sections: list[Section]

    @property
    def title(self) -> str:
        return self.sections[0].title if self.sections else self.path.name


def get_manual_directory() -> Path:
    """Return the directory of the README: a wheel's copy, which `setup.py` makes, or the source checkout."""
    packaged_path = Path(str(get_resource("manual", INDEX_NAME)))
    return (packaged_path.parent if packaged_path.is_file() else Path(studio.__file__).parents[1]).resolve()


def list_page_paths() -> list[Path]:
    """Return the README, the pages of `docs` in the order of its table, and the changelog."""
    directory = get_manual_directory()
    index_text = (directory / INDEX_NAME).read_text(encoding="utf-8")
    paths = sorted(
        directory.glob("docs/*.md"),
        key=lambda path: index_text.rfind(f"(docs/{path.name})") % len(index_text),
    )
    return [directory / INDEX_NAME, *paths, directory / "CHANGELOG.md"]


@cache
def load_page(path: Path) -> Page:
    """Return the page at `path`, with GitHub's heading anchors. Other text files are shown as source code."""
    text = path.read_text(encoding="utf-8")
    if path.suffix != ".md":
        text = f"# {path.name}\n\n~~~~~\n{text}\n~~~~~"
    parser = MarkdownIt("commonmark").enable("table")
    tokens, lines = parser.parse(text), text.splitlines()
    headings = [
        (token, tokens[index + 1]) for index, token in enumerate(tokens) if token.type == "heading_open"
    ]
    first_lines = [heading.map[0] for heading, _ in headings if heading.map]
    sections = []
    for (heading, inline), start, end in zip(headings, first_lines, [*first_lines[1:], None], strict=False):
        title = "".join(child.content for child in inline.children or ())
        anchor = re.sub(r"[^\w -]", "", title.lower()).replace(" ", "-")
        heading.attrSet("id", anchor)
        sections.append(Section(title, anchor, int(heading.tag[1]), "\n".join(lines[start:end])))
    html = parser.renderer.render(tokens, parser.options, {})
    return Page(path, html.replace("\n</code></pre>", "</code></pre>"), sections)  # Qt shows that line break


def resolve_link(page_path: Path, link_path: str) -> Path:
    """Return the file or directory that `link_path`, in the page at `page_path`, refers to.

    A link to `resources` leads to the installed resources, which a wheel's copy of the manual omits.
    """
    path = (page_path.parent / link_path).resolve() if link_path else page_path
    if path.is_relative_to(resources_directory := get_manual_directory() / "resources"):
        return Path(str(get_resource(".", path.relative_to(resources_directory).as_posix())))
    return path
