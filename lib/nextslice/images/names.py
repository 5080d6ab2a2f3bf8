"""What the names of files and folders say: which case, which modality, and whether it is a mask."""

import re
from collections.abc import Collection, Iterable

from nextslice.images.masks.legend import name_key

MASK_FOLDER = re.compile(
    r"(?i)(labels?|masks?|segmentations?|annotations?|ground[ _-]?truth|gt)(t[rs])?"
    r"|(labels|masks)[ _-].*|.*[ _-](labels|masks)|Segmentation(Class|Object)(PNG|Npy|Aug)?"
)
MASK_STEM = re.compile(r"(?i)(?:(.*)[ _.-])?(seg|segmentation|mask|label|labels|gt|dseg|probseg)")
MASK_WORDS = frozenset(
    {"seg", "segs", "segm", "segmentation", "segmentations", "segmented", "dseg", "probseg", "aseg"}
    | {"mask", "masks", "msk", "label", "labels", "labelstr", "labelsts", "labelmap", "lbl", "roi", "rois"}
    | {"desc", "gt", "ground", "truth", "groundtruth", "manual", "annotation", "annotations", "instance", "instances"}
    | {"cp", "roiset"}  # Cellpose's `_cp_masks`, and ImageJ's list of outlines
)
IMAGE_WORDS = frozenset(
    {"image", "images", "imagestr", "imagests", "img", "imaging", "volume", "volumes", "vol", "scan", "ome"}
)
MODALITY_STEM = re.compile(
    r"(?i)(?:(.*?)[ _.-]+)?"
    r"(t1|t1w|t1n|t1c|t1ce|t1gd|t2|t2w|t2f|t2star|flair|pd|pdw|adc|dwi|hbv|swi|ct|pet|pt|suv|fat|water)"
)
CHANNEL_STEM = re.compile(r"(.+)_(\d{4})")
MASK_WORD = re.compile(rf"(?i)(?<![a-z])({'|'.join(sorted(MASK_WORDS))})(?![a-z])")
SURE_MASK_WORDS = frozenset({"seg", "segmentation", "mask", "masks", "label", "labels", "labelmap", "instances", "gt"})
"""With one of these, a file that is otherwise named as an image is its mask. With `roi`, it may be a crop of it."""
PREVIEW = re.compile(
    r"(?i)[ _.-]*(visuali[sz]ations?|(?<![a-z])(viz|overlays?|overlaid|previews?|cp_output|outlines|flows))(?![a-z])"
)
"""What tools call the pictures of an image with its mask drawn over it."""
Words = tuple[str, ...]


def words(name: str) -> Words:
    """Split a name into its words and numbers, so that `Case_007` and `case7` are alike."""
    return tuple(str(int(word)) if word.isdecimal() else word for word in re.findall(r"\d+|[^\W\d_]+", name_key(name)))


def case_words(name: str) -> Words:
    """Return the words that tell a case from others: `volume-0` and `segmentation-0` both give ("0",)."""
    return telling(words(name))


def telling(some: Iterable[str]) -> Words:
    return tuple(word for word in some if word not in MASK_WORDS and word not in IMAGE_WORDS)


def hints_at_mask(name: str) -> bool:
    """Whether some word of a name is one that masks have. An image may have it too, as `label_free_01` does."""
    return bool(MASK_WORD.search(name))


def previews_among(names: Collection[str]) -> set[str]:
    """Return those of these paths, without suffixes, that are only a picture of another with its mask."""
    marked = {name for name in names if PREVIEW.search(name)}
    plain = {case_words(name.rpartition("/")[2]) for name in names if name not in marked} if marked else set()
    return {name for name in marked if case_words(PREVIEW.sub("", name.rpartition("/")[2])) in plain}


def without_mask_ending(stem: str) -> str:
    """Return `case` for `case_seg` or `case_mask`."""
    return found[1] if (found := MASK_STEM.fullmatch(stem)) and found[1] else stem
