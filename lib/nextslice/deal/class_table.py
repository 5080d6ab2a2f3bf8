"""Image-level classes, from a table as people save it, or from one folder a class."""

import csv
import difflib
import io
import re
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path, PurePosixPath

from charset_normalizer import from_bytes

from nextslice.errors import TooLargeError, UserError
from nextslice.images.formats.files import split_suffix
from nextslice.images.masks.legend import name_key
from nextslice.images.source import Skipped

MAX_TABLE_BYTES = 2**27
SEPARATORS = ",;\t|"
ROWS_TRIED = 200
CLASS_HEADINGS = ("class", "label", "category", "diagnosis", "finding")
YES, NO = ("1", "1.0", "yes", "y", "true", "x"), ("0", "0.0", "no", "n", "false")
NEARLY_THE_SAME = 0.87
BETWEEN_FINDINGS = re.compile(r"[|;,/+&\n]|\band\b")


@dataclass(frozen=True)
class Classes:
    """The images' classes, and the rows and images that were left out."""

    of: dict[str, str]
    """Each image's class, in lower case. The target's is its `name_key`."""
    skipped: list[Skipped]


@dataclass(frozen=True)
class _Claim:
    where: str
    images: set[str]
    name: str
    is_of_folder: bool = False


def read_classes(table: Path | None, images: Mapping[str, str], target: str, targets: Sequence[str] = ()) -> Classes:
    """Read each image's class. `images` maps names to keys, of which all copies of an image share one.

    Without `table`, an image's class is the folder that it is in. The classes `targets` count as `target` too.
    """
    source = table.name if table else "the folders"
    wanted = list(dict.fromkeys(map(_key, (target, *targets))))
    claims, skipped = _from_table(table, images, wanted) if table else _from_folders(images, wanted)
    known = {claim.name for claim in claims}
    if wanted[0] not in known and (absent := [name for name in wanted[1:] if name not in known]):
        raise UserError(f"targets names {absent[0]}, and the classes in {source} are {', '.join(sorted(known)[:10])}.")
    by_image: dict[str, list[_Claim]] = defaultdict(list)
    for claim in claims:
        for image in claim.images:
            by_image[image].append(claim)

    classes = {}
    for image, name in {image: name for name, image in reversed(list(images.items()))}.items():
        own = [claim for claim in by_image[image] if not claim.is_of_folder] or by_image[image]
        said = {wanted[0] if claim.name in wanted else claim.name: claim.where for claim in own}
        if len(said) == 1:
            classes[image] = name_key(target) if _key(target) in said else next(iter(said))
        elif said:
            quarrel = " but ".join(f"{where} says {name}" for name, where in said.items())
            skipped.append(Skipped(name, f"it has no class, as in {source} {quarrel}"))
        else:
            skipped.append(Skipped(name, f"it has no class in {source}, so it is neither learnt from nor requested"))
    return Classes(classes, skipped)


def _from_folders(images: Mapping[str, str], wanted: Sequence[str]) -> tuple[list[_Claim], list[Skipped]]:
    folders = {name: [_key(part) for part in name.split("/")[:-1]] for name in images}
    depths = Counter(parts.index(target) for parts in folders.values() for target in wanted if target in parts)
    if not depths:
        raise UserError(
            f"No image is in a folder called {wanted[-1]}. Name a table of the images' classes with "
            "--conf classes FILE, or keep one folder a class, and name the one to segment with --conf labels. "
            "If you have neither, --conf classes sheets asks you."
        )
    [(depth, _)] = depths.most_common(1)
    return [_Claim(name, {images[name]}, parts[depth]) for name, parts in folders.items() if len(parts) > depth], []


def _from_table(table: Path, images: Mapping[str, str], wanted: Sequence[str]) -> tuple[list[_Claim], list[Skipped]]:
    text, find = _text(table), _Finder(images)

    def rows_with(separator: str) -> list[list[str]]:
        try:
            return list(csv.reader(io.StringIO(text, newline=""), delimiter=separator, skipinitialspace=True))
        except csv.Error as error:
            raise UserError(f"{table} cannot be read as a table: {error}.") from error

    def hits(rows: Sequence[list[str]]) -> Counter[int]:
        sample = rows[:: max(1, len(rows) // ROWS_TRIED)]
        return Counter(n for row in sample if len(row) > 1 for n, cell in enumerate(row) if find(cell))

    # A `|` between two findings is no separator, so of two that find the images, that which gives even rows wins.
    rows = max(
        map(rows_with, SEPARATORS), key=lambda rows: (hits(rows).total(), -len(set(map(len, filter(None, rows)))))
    )
    if not (found := hits(rows)):
        raise UserError(f"{table} has no row with the name of an image, such as {next(iter(images))}, and a class.")
    width = max(map(len, rows))
    rows = [[cell.strip() for cell in row] + [""] * (width - len(row)) for row in rows]

    # A running number can pass for the names of numbered frames, but unlike a name it has no suffix.
    # Classes and patients can pass for folders, but there are fewer of those than of the table's own subjects.
    def rank(n: int) -> tuple[int, ...]:
        cells = [row[n] for row in rows]
        with_suffix = sum(bool(split_suffix(cell)[1]) for cell in cells)
        subjects = {frozenset(find(cell)) for cell in set(cells)} - {frozenset()}
        return with_suffix, len(subjects), sum(len(find.image(cell)) == 1 for cell in cells), n

    column = max(found, key=rank)
    first = next(number for number, row in enumerate(rows) if find(row[column]))
    values = _class_column(table, rows, first, column, wanted)

    claims, skipped = [], []
    known = {value for row, value in zip(rows, values, strict=True) if value and find(row[column])}
    others = known.difference(wanted)
    misspelt = {
        name: target
        for target in wanted
        for name in difflib.get_close_matches(target, others, n=len(known), cutoff=NEARLY_THE_SAME)
    }
    for number, (row, value) in enumerate(zip(rows, values, strict=True)):
        claim = _Claim(f"row {number + 1}", find(row[column]), value, len(find.image(row[column])) != 1)
        if not (row[column] or value) or (number < first and value not in known):
            continue  # blank, or a title or heading
        if not claim.images or (len(claim.images) > 1 and not find.folder(row[column])):
            problem = f"{'several images fit' if claim.images else 'no image has'} the name {row[column]!r}"
        elif not value:
            problem = f"{row[column]} has no class"
        elif value in misspelt:
            problem = (
                f"the class of {row[column]} is {value!r}, which is nearly {misspelt[value]!r}; correct or rename it"
            )
        else:
            claims.append(claim)
            continue
        skipped.append(Skipped(f"{table.name}, {claim.where}", problem))
    return claims, skipped


def _class_column(
    table: Path, rows: Sequence[list[str]], first: int, image_column: int, wanted: Sequence[str]
) -> list[str]:
    """Each row's class. The column holds the classes' names, or is headed by the target's and holds yes or no."""
    columns = [
        [_finding(cell, wanted) for cell in cells]
        for n, cells in enumerate(zip(*rows, strict=True))
        if n != image_column
    ]
    target, offered = wanted[0], [cells for cells in columns if "class" in cells[:first]] or columns
    if named := [cells for cells in offered if not set(wanted).isdisjoint(cells[first:])]:
        return max(named, key=lambda c: (not set(CLASS_HEADINGS).isdisjoint(c[:first]), sum(map(c.count, wanted))))
    meaning = dict.fromkeys(YES, target) | dict.fromkeys(NO, f"no {target}")
    for cells in columns:
        if target in cells[:first] and meaning.keys() & cells:
            return [meaning.get(cell, "") for cell in cells]
    fewest = min((set(cells[first:]) - {""} for cells in offered), key=lambda names: len(names) or len(rows) + 1)
    raise UserError(
        f"{table} does not say which images show {target}; its classes seem to be {', '.join(sorted(fewest)[:10])}. "
        f"Name those that show it with --conf targets, or head a column of yes and no with {target}."
    )


def _finding(cell: str, wanted: Sequence[str]) -> str:
    """Return a cell's class. Of several findings, that is the target if it is among them, and else the first."""
    if (whole := _key(cell)) in wanted:
        return whole
    parts = [key for part in BETWEEN_FINDINGS.split(cell.lower()) if (key := _key(part.strip(" []{}'\"")))]
    for target in wanted:
        if near := difflib.get_close_matches(target, parts, n=1, cutoff=NEARLY_THE_SAME) if len(parts) > 1 else ():
            return near[0]
    is_list = "|" in cell or ";" in cell or whole.startswith("[")
    return (parts[0] if parts else "no finding") if is_list else whole


def _text(table: Path) -> str:
    try:
        if table.stat().st_size > MAX_TABLE_BYTES:
            raise TooLargeError(f"{table} is larger than the limit of {MAX_TABLE_BYTES:,} bytes.")
        content = from_bytes(table.read_bytes(), cp_isolation=["utf_8", "utf_16", "cp1252"]).best()
    except OSError as error:
        raise UserError(f"{table} cannot be read: {error.strerror}.") from error
    if content is None or table.suffix.lower() in (".xlsx", ".xls", ".ods"):
        raise UserError(f"{table} is not a text file. Save it as CSV.")
    return str(content)


class _Finder:
    """The images that a cell names: in any case, with or without suffix, and with more or fewer of its folders.

    A folder's name stands for all images in and below it.
    """

    def __init__(self, images: Mapping[str, str]) -> None:
        self._exact = images
        self._by_folder: dict[str, dict[str, set[str]]] = defaultdict(lambda: defaultdict(set))
        self._by_ending: dict[str, set[str]] = defaultdict(set)
        for name, image in images.items():
            for ending in _endings(name):
                self._by_ending[ending].add(image)
            for folder in map(str, PurePosixPath(name).parents[:-1]):
                # MIMIC's tables give the study in `s50414267/` as 50414267.
                for ending in {*_endings(folder), *_endings(re.sub(r"^(.*/)?[^\W\d]+[-_]?(?=\d+$)", "", folder))}:
                    self._by_folder[ending][folder].add(image)

    def folder(self, cell: str) -> set[str]:
        """Return the images of the one folder that a cell names."""
        endings = _endings(cell.strip().replace("\\", "/").rstrip("/"))
        folders = next((self._by_folder[ending] for ending in endings if ending in self._by_folder), {})
        if len(folders) != 1 or cell.strip().lower() in ("image", "images"):  # that is a heading
            return set()
        return next(iter(folders.values()))

    def __call__(self, cell: str) -> set[str]:
        images = self.image(cell)
        return images if len(images) == 1 else self.folder(cell) or images

    def image(self, cell: str) -> set[str]:
        name = split_suffix(cell.strip().replace("\\", "/"))[0]
        if name in self._exact:
            return {self._exact[name]}
        return next((self._by_ending[ending] for ending in _endings(name) if ending in self._by_ending), set())


def _endings(name: str) -> list[str]:
    """Longest first. A spreadsheet drops a number's leading zeros, so they do not count."""
    parts = [(part.lstrip("0") or "0") if part.isdecimal() else part for part in _key(name).split("/")]
    return ["/".join(parts[first:]) for first in range(len(parts))]


def _key(text: str) -> str:
    """The same for any case, width of letters, kind of space, or full stop at the end."""
    return " ".join(unicodedata.normalize("NFKC", text).casefold().split()).rstrip(".")
