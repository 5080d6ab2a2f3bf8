"""DICOM-SEG, for import and export. It is never the store: it cannot say that a slice is unknown."""

import warnings
import zlib
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from pydicom import Dataset
from pydicom.encaps import generate_frames
from pydicom.pixels import pack_bits, pixel_array
from pydicom.sr.coding import Code

from nextslice import __version__
from nextslice.arrays import Array, Mask
from nextslice.errors import UserError
from nextslice.images.dicom import headers as dicom
from nextslice.images.dicom.derived import (
    CREATOR,
    UNNAMED,
    Content,
    DerivedFile,
    Structure,
    as_label,
    finish,
    referred_to,
)
from nextslice.images.grid import Grid, overlap, place
from nextslice.images.image import check_size
from nextslice.images.masks.legend import Legend
from nextslice.images.masks.reading import Drawing

DEFLATED_FRAMES = "1.2.840.10008.1.2.8.1"
SERIES_NUMBER = 900
TISSUE = Code("85756007", "SCT", "Tissue")
ANATOMY = Code("91723000", "SCT", "Anatomical Structure")
LESION = Code("49755003", "SCT", "Morphologically Abnormal Structure")
ARTIFICIAL_INTELLIGENCE = Code("123110", "DCM", "Artificial Intelligence")


@dataclass(frozen=True)
class Seg(DerivedFile):
    """A DICOM segmentation object."""

    @classmethod
    def open(cls, path: Path) -> "Seg":
        return cls(dicom.whole(path))

    @property
    def series(self) -> str:
        """The name of the series that it was drawn on, or nothing if it does not say."""
        if not self.dataset.get("ReferencedSeriesSequence"):
            return ""
        return dicom.series_name(self.dataset.ReferencedSeriesSequence[0].SeriesInstanceUID)

    @property
    def names(self) -> dict[int, str]:
        """Each segment's name, by its number."""
        return self.full_names({int(e.SegmentNumber): str(e.SegmentLabel) for e in self.dataset.SegmentSequence})

    def drawing(self, grid: Grid, classes: Legend | Sequence[str], *, is_part: bool = False) -> Drawing:
        """Place frames by their geometry, and make classes of segments by name. `is_part` skips frames off the grid."""
        dataset = self.dataset
        legend = Legend.of(classes)
        names = self.names
        numbers = legend.numbers(list(names.values()))
        values = {segment: numbers[name] for segment, name in names.items()}
        half = int(dataset.get("MaximumFractionalValue") or 0) // 2
        mask = np.zeros(grid.shape, np.uint8, order="F")
        for number, frame in enumerate(self._frames()):
            own = dicom.frame_grid(dataset, number)
            pixels = frame.T[:, :, None]
            box = overlap(own, grid)  # a blank margin may reach beyond the image
            inside = pixels[box]
            at = (
                place(own.part([part.start for part in box], inside.shape), grid, cropped=True) if inside.size else None
            )
            if not at and (is_part or not pixels.any()):
                continue
            if not at or np.count_nonzero(inside) < np.count_nonzero(pixels):
                raise UserError(f"its frame {number + 1} does not lie on the image's grid")
            pixels = at.turn(inside)
            if dataset.SegmentationType == "LABELMAP":
                parts = {value: pixels == segment for segment, value in values.items()}
            else:
                segment = dicom.frame_item(dataset, number, "SegmentIdentificationSequence").ReferencedSegmentNumber
                parts = {values[segment]: pixels > half}
            for value, drawn in parts.items():
                legend.add_segments(mask[at.region], drawn * np.uint8(value))
        return Drawing(mask, legend.named(values.values()), True, legend.unknown(names.values()))

    def _frames(self) -> Array:
        dataset = self.dataset
        count = dicom.frame_count(dataset)
        check_size(shape := (count, dataset.Rows, dataset.Columns))
        if dataset.file_meta.TransferSyntaxUID != DEFLATED_FRAMES:  # which neither pydicom nor GDCM decodes
            try:
                return pixel_array(dataset, allow_excess_frames=False).reshape(shape)
            except (NotImplementedError, RuntimeError):
                syntax = dataset.file_meta.TransferSyntaxUID.name
                raise UserError(f"its compression ({syntax}) cannot be decoded; export it again without") from None
        pixels = dataset.Rows * dataset.Columns
        bits = dataset.BitsAllocated
        frames = [
            np.frombuffer(zlib.decompressobj(-zlib.MAX_WBITS).decompress(frame, (pixels * bits + 7) // 8), np.uint8)
            for frame in generate_frames(dataset.PixelData, number_of_frames=count)
        ]
        stored = np.stack(frames)
        values = np.unpackbits(stored, 1, pixels, "little") if bits == 1 else stored.view(f"<u{bits // 8}")
        return values.reshape(shape)


def build(mask: Mask, files: Sequence[Path], content: Content, part: str = "") -> Dataset:
    """Make a SEG with a segment for every class, numbered as the class is. It includes the classes inside it."""
    import highdicom

    grid, frames, headers = referred_to(files, part)
    sources = list(headers.values())
    if dicom.frame_count(sources[0]) > 1:
        if len(sources) > 1 or sources[0].NumberOfFrames != len(frames):
            raise UserError("a SEG cannot be written for a multi-frame series with several channels or files")
        mask = mask[:, :, np.argsort([frame.number for frame in frames])]
    algorithm = highdicom.AlgorithmIdentificationSequence(CREATOR, ARTIFICIAL_INTELLIGENCE, __version__)
    segments = [
        highdicom.seg.SegmentDescription(
            number,
            as_label(each.name),
            _category(each.coded),
            each.coded or TISSUE,
            content.algorithm,
            None if content.algorithm == "MANUAL" else algorithm,
        )
        for number, each in enumerate(content.structures, 1)
    ]
    for segment, each in zip(segments, content.structures, strict=True):
        segment.RecommendedDisplayCIELabValue = _cielab(each.rgb)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # it quotes any patient's name that it finds oddly formed
        seg = highdicom.seg.Segmentation(
            sources,
            _segment_pixels(mask.T, content.structures),
            "BINARY",
            segments,
            series_instance_uid=UNNAMED,
            series_number=SERIES_NUMBER,
            sop_instance_uid=UNNAMED,
            instance_number=1,
            manufacturer=CREATOR,
            manufacturer_model_name=CREATOR,
            software_versions=__version__,
            device_serial_number="none",
            series_description=content.description,
            omit_empty_frames=bool(mask.any()),
        )
    if seg.Rows * seg.Columns < 8:  # highdicom gives each such frame a byte, where the bits must follow one another
        stored = np.frombuffer(seg.PixelData, np.uint8, seg.NumberOfFrames)
        seg.PixelData = pack_bits(np.unpackbits(stored[:, None], 1, seg.Rows * seg.Columns, "little").ravel())
    # Readers lay a SEG's frames out by this. It is the thickness, or negative, in many series, and missing in others.
    step_mm = abs(float(grid.matrix[:3, 2] @ frames[0].grid.directions[:, 2]))
    seg.SharedFunctionalGroupsSequence[0].PixelMeasuresSequence[0].SpacingBetweenSlices = round(step_mm, 6)
    finish(seg, content)
    return seg


def _segment_pixels(frames: Mask, structures: Sequence[Structure]) -> Mask:
    """Return class numbers, which take little memory; or, where segments overlap, flags on a last axis of segments."""
    if all(len(each.numbers) == 1 for each in structures):
        return np.ascontiguousarray(frames)
    flags = np.zeros((len(structures), *frames.shape), np.uint8)
    for own, each in zip(flags, structures, strict=True):
        own[np.isin(frames, each.numbers)] = 1  # memory that is never written to is never taken
    return np.moveaxis(flags, 0, -1)


def _cielab(rgb: Sequence[int]) -> list[int]:
    """Return a colour as a SEG stores it: L* from 0 to 100, and a* and b* from -128 to 127, each on 16 bits."""
    from skimage.color import rgb2lab

    shares = (rgb2lab(np.array(rgb) / 255) + np.array([0, 128, 128])) / [100, 255, 255]
    return np.rint(shares.clip(0, 1) * 0xFFFF).astype(int).tolist()


def _category(code: Code | None) -> Code:
    """Go by DICOM's own lists of lesions and of tissues. Any other code is taken for anatomy."""
    from pydicom.sr import codedict

    codes: Any = codedict.codes
    if code is None or code in codes.cid7166:
        return TISSUE
    return LESION if code in codes.cid7159 else ANATOMY
