"""Units of length, as microscopes and the people who type into ImageJ spell them."""

import re
import unicodedata

SPELLINGS = {
    1e-9: ("pm", "picometer"),
    1e-7: ("å", "angstrom", "angstroem", "ångström"),
    1e-6: ("nm", "nanometer"),
    1e-3: ("um", "μm", "μ", "micron", "micrometer"),
    1.0: ("mm", "millimeter"),
    10.0: ("cm", "centimeter"),
    25.4: ("in", "inch", "inche"),
    100.0: ("dm", "decimeter"),
    1e3: ("m", "meter"),
}
"""By the millimetres in the unit. Each may also be in the plural, or end in -metre."""
MM_PER_UNIT = {name: mm for mm, names in SPELLINGS.items() for name in names}


def mm_per_unit(unit: str) -> float | None:
    """Return the millimetres in a unit, or None if it is not a known length."""
    # ImageJ writes what is not ASCII as \u00B5. Unicode has two micro signs and two Ångström signs.
    unescaped = re.sub(r"\\u([0-9A-Fa-f]{4})", lambda found: chr(int(found[1], 16)), unit)
    name = unicodedata.normalize("NFKC", unescaped).strip().lower().replace("metre", "meter")
    is_plural = len(name) > 2 and name.endswith("s")  # "ms" is a time
    return MM_PER_UNIT.get(name[:-1] if is_plural else name)
