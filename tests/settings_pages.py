"""Write docs/settings.md and the help of `nextslice serve` from the docstrings of the settings' fields.

Run `python -m tests.settings_pages` after changing one. A docstring may end in "Default: ...", where the field's own
default does not say it all.
"""

import re
import textwrap
from pathlib import Path

from nextslice.methods import METHODS

CHECKOUT = Path(__file__).parents[1]
HEADING_BEFORE = {
    "labels": "The study",
    "strategy": "Choosing slices",
    "recipe": "Training",
    "device": "The machine",
    "classes": "DEAL",
}
NO_KEYS = ("label_values",)
INTRODUCTION = """# Settings

<!-- Written by `python -m tests.settings_pages`, from the docstrings of the settings' fields. -->

Give each as `--conf KEY VALUE`, to `nextslice serve DIR` or to `monailabel start_server`. An unknown key
or a bad value stops the start, with a message that names it.
"""
HELP_WIDTH = 116


def sections():
    """Return the rows under each heading: a key, its default and its meaning, in Markdown."""
    fields = {key: field for method in METHODS.values() for key, field in method.SETTINGS.model_fields.items()}
    found = {}
    for key, field in fields.items():
        if key in HEADING_BEFORE:
            rows = found[HEADING_BEFORE[key]] = []
        if key not in NO_KEYS:
            assert field.description, f"the setting {key} has no docstring"
            meaning, _, default = " ".join(field.description.split()).partition(" Default: ")
            rows.append((key, default.removesuffix(".") or _shown(field.default), meaning.removesuffix(".")))
    return found


def docs_page():
    lines = [INTRODUCTION]
    for heading, rows in sections().items():
        lines += [f"## {heading}", "", "| Key | Default | Meaning |", "|---|---|---|"]
        lines += [f"| `{key}` | {default} | {meaning} |" for key, default, meaning in rows]
        lines.append("")
    return "\n".join(lines)


def help_text():
    lines = []
    for heading, rows in sections().items():
        lines.append(f"{heading}:")
        for key, default, meaning in rows:
            text = _plain(meaning if default == "none" else f"{meaning}. Default: {default}")
            name = f"  {key:<19}"
            lines += textwrap.wrap(text, HELP_WIDTH, initial_indent=name, subsequent_indent=" " * len(name))
        lines.append("")
    return "\n".join(lines)


def _shown(default):
    if default in (None, ()):
        return "none"
    return f"`{str(default).lower()}`" if isinstance(default, bool | str) else str(default)


def _plain(markdown):
    """Windows' consoles may lack the multiplication sign."""
    return re.sub(r"\[(.*?)\]\(.*?\)", r"\1", markdown).replace("`", "").replace("×", "x")


PAGES = {CHECKOUT / "docs/settings.md": docs_page, CHECKOUT / "lib/nextslice/cli/settings.txt": help_text}

if __name__ == "__main__":
    for path, make in PAGES.items():
        path.write_text(make(), encoding="utf-8")
