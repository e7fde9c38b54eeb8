"""MkDocs hooks: they let pages link to the repository, and check that the reference is whole."""

import logging
import os
import re
from pathlib import Path

from mkdocs.structure.files import File, InclusionLevel

ROOT = Path(__file__).parents[2]
DOCS = ROOT / "docs"
PAGES = {ROOT / "README.md": "index.md", ROOT / "CHANGELOG.md": "changelog.md"}
LINK = re.compile(r"\[([^][]+)\]\((\.\./[^)#]*)(#[^)]*)?\)")

log = logging.getLogger("mkdocs.hooks")  # a warning here fails a strict build


def on_files(files, config):
    """Adds the README, the changelog and the examples, so that the site needs no repository."""
    for path, name in PAGES.items():
        text = re.sub(r"\]\((?=\w)", "](../", path.read_text()).replace("](../docs/", "](")
        files.append(File.generated(config, name, content=text))
    for path in sorted(ROOT.glob("examples/*.py")):
        page = f"# examples/{path.name}\n\n````python\n{path.read_text()}````\n"
        files.append(
            File.generated(
                config,
                f"examples/{path.stem}.md",
                content=f"---\nsearch:\n  exclude: true\n---\n{page}",
                inclusion=InclusionLevel.NOT_IN_NAV,
            )
        )


def on_page_markdown(markdown, page, **_):
    """A link that leaves docs/ goes to one of those pages, or else becomes the path as text."""
    folder = (DOCS / page.file.src_uri).parent

    def relink(link):
        target = (folder / link[2]).resolve()
        if target.is_relative_to(DOCS):
            return link[0]
        if not target.exists():
            log.warning("%s links to %s, which does not exist", page.file.src_uri, link[2])
        if target in PAGES:
            return f"[{link[1]}]({os.path.relpath(DOCS / PAGES[target], folder)}{link[3] or ''})"
        if target.parent == ROOT / "examples":
            return f"[{link[1]}]({os.path.relpath(DOCS / 'examples' / target.stem, folder)}.md)"
        path = target.relative_to(ROOT).as_posix()
        return f"`{link[1]}`" if link[1].rstrip("/") == path else f"{link[1]} (`{path}`)"

    return LINK.sub(relink, markdown)


def on_post_build(config):
    """Every line of the pinned surface must be in the reference, which takes a docstring."""
    site = "".join(page.read_text() for page in Path(config.site_dir).glob("reference/*.html"))
    commands = (DOCS / "reference/commands.md").read_text()
    for line in (ROOT / "tests/stability/surface.txt").read_text().splitlines():
        if line.startswith("$"):
            command, option = line.split()[2:4]
            found = f"batchloom {command}" in commands and (option[0] != "-" or option in commands)
        else:
            found = re.search(rf'id="([\w.]+\.)?{re.escape(line.partition("(")[0])}"', site)
        if not found:
            log.warning("the reference lacks %s", line)
