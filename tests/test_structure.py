"""Rules about the source that import-linter cannot hold."""

import re
from pathlib import Path

ROOT = Path(__file__).parents[1]
PACKAGE = ROOT / "lib" / "nextslice"


def test_at_most_three_files_outside_its_own_folders_name_deal():
    sources = [
        path for path in PACKAGE.rglob("*") if path.suffix in (".py", ".js", ".html") and "deal" not in path.parts
    ]
    naming = [path.name for path in sources if re.search(r"(?<![a-z])(?i:deal)(?![a-z])", path.read_text())]
    assert 0 < len(naming) <= 3, naming


def test_the_developers_guide_names_only_files_that_exist():
    named = re.findall(r"`(\w+/[\w/]+\.(?:py|js))`", (ROOT / "docs" / "development.md").read_text())
    assert named
    assert [
        name for name in named if not any((folder / name).exists() for folder in (PACKAGE, PACKAGE / "web/static"))
    ] == []


def test_the_docs_link_only_to_pages_and_headings_that_exist():
    def anchors(page):
        headings = re.findall(r"(?m)^#+ (.*)", page.read_text())
        return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}

    broken = []
    for page in [*ROOT.glob("*.md"), *ROOT.glob("docs/*.md")]:
        for name, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
            target = page.parent / name if name else page
            if not target.exists() or (anchor and anchor not in anchors(target)):
                broken.append(f"{page.name}: {name}#{anchor}")
    assert broken == []
