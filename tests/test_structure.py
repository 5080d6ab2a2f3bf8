"""Rules about the source that import-linter cannot hold."""

import ast
import re
import subprocess
import sys
from pathlib import Path

from nextslice.deal import weak_labels
from nextslice.deal.method import Deal

ROOT = Path(__file__).parents[1]
PACKAGE = ROOT / "lib" / "nextslice"


def modules_outside_deal():
    for path in PACKAGE.rglob("*.py"):
        if "deal" not in path.relative_to(PACKAGE).parts:
            yield path.relative_to(PACKAGE).as_posix(), ast.parse(path.read_text())


def test_only_the_two_registries_import_deal():
    def imported(node):
        if isinstance(node, ast.ImportFrom):
            return [f"{node.module}.{each.name}" for each in node.names]
        return [each.name for each in node.names] if isinstance(node, ast.Import) else []

    importers = {
        name
        for name, tree in modules_outside_deal()
        if any("deal" in module.split(".") for node in ast.walk(tree) for module in imported(node))
    }
    assert importers == {"methods.py", "benchmark/registry.py"}


def test_nothing_outside_deal_reads_what_it_stores_or_is_set_by():
    """A dependency through data needs no import: an attribute or a key is enough."""
    own = {*Deal.EXTRAS, weak_labels.FIELD, "pseudo_labels", "ablation", "cams", "classifier_steps"}
    assert own <= Deal.SETTINGS.model_fields.keys()
    readers = {
        (name, word)
        for name, tree in modules_outside_deal()
        for node in ast.walk(tree)
        if isinstance(node, ast.Attribute | ast.Constant)
        and (word := node.attr if isinstance(node, ast.Attribute) else node.value) in own
    }
    assert readers == set()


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


def test_the_commands_that_need_no_model_import_no_heavy_library_at_their_start():
    modules = ("offline.maintenance.check", "offline.export.run", "labels.snapshot", "cli.inspection.survey")
    script = f"import sys, {', '.join(f'nextslice.{name}' for name in modules)}; print(*sys.modules)"
    imported = subprocess.check_output([sys.executable, "-c", script], text=True).split()
    heavy = {"torch", "monai", "pandas", "sklearn", "highdicom", "pydicom.sr", "scipy.ndimage", "scipy.spatial"}
    assert not heavy.intersection(imported)
