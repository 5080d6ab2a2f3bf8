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

from nextslice import __version__
from nextslice.arrays import Array, Mask
from nextslice.errors import UserError
from nextslice.images.dicom import headers as dicom
from nextslice.images.dicom.derived import (
    CREATOR,
    UNNAMED,
    Code,
    Content,
    DerivedFile,
    Structure,
    as_label,
    finish,
    referred_to,
)
from nextslice.images.grid import TOLERANCE_VOXELS, Grid, overlap, place
from nextslice.images.image import check_size
from nextslice.images.masks.drawing import Drawing
from nextslice.images.masks.legend import Legend
from nextslice.images.masks.reading import RESAMPLED
from nextslice.images.resample import resampled

DEFLATED_FRAMES = "1.2.840.10008.1.2.8.1"
SERIES_NUMBER = 900
SAME_PLACE_MM = 0.01
BEYOND = "a part of it lies beyond the scan, and is left out"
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
        legend = Legend.of(classes)
        names = self.names
        numbers = legend.numbers(list(names.values()))
        values = {segment: numbers[name] for segment, name in names.items()}
        frames = self._frames()
        grids = [dicom.frame_grid(self.dataset, number) for number in range(len(frames))]
        drawn = [number for number, frame in enumerate(frames) if frame.any()]
        has_own_pixels = not np.allclose(np.sort(grids[0].spacing_mm[:2]), np.sort(grid.spacing_mm[:2]), rtol=0.01)
        if all(_is_aligned(grids[number], grid) for number in drawn) or (is_part and not has_own_pixels):
            mask, is_cut = self._placed(frames, grids, grid, values, legend)
            is_lost = is_cut and not mask.any()
            notes = [BEYOND] if is_cut else []
        else:
            own = self._own_grid(grids, grid)
            own_mask, is_cut = self._placed(frames, grids, own, values, legend)
            mask = resampled(own_mask, own, grid)
            is_lost = is_cut or bool(own_mask.any() and not mask.any())
            notes = [RESAMPLED]
        if is_lost and not is_part:
            raise UserError("its frames do not lie on the image's grid")
        said = () if is_part else tuple(notes)
        return Drawing(mask, legend.named(values.values()), True, legend.unknown(names.values()), notes=said)

    def _placed(
        self, frames: Array, grids: Sequence[Grid], grid: Grid, values: dict[int, int], legend: Legend
    ) -> tuple[Mask, bool]:
        """Put the frames onto a grid voxel for voxel. Returns the mask, and whether any of a class did not fit."""
        mask = np.zeros(grid.shape, np.uint8, order="F")
        is_cut = False
        for number, (frame, own) in enumerate(zip(frames, grids, strict=True)):
            pixels = self._class_numbers(frame, number, values).T[:, :, None]
            if not pixels.any():
                continue
            box = overlap(own, grid)
            inside = pixels[box]
            at = (
                place(own.part([part.start for part in box], inside.shape), grid, cropped=True) if inside.size else None
            )
            is_cut |= not at or bool(np.count_nonzero(inside) < np.count_nonzero(pixels))
            if at:
                legend.add_segments(mask[at.region], at.turn(inside))
        return mask, is_cut

    def _class_numbers(self, frame: Array, number: int, values: dict[int, int]) -> Mask:
        dataset = self.dataset
        if dataset.SegmentationType == "LABELMAP":
            table = np.zeros(1 + max(int(frame.max()), *values), np.uint8)
            table[list(values)] = list(values.values())
            return table[frame]
        segment = dicom.frame_item(dataset, number, "SegmentIdentificationSequence").ReferencedSegmentNumber
        return (frame > int(dataset.get("MaximumFractionalValue") or 0) // 2) * np.uint8(values[segment])

    def _own_grid(self, grids: Sequence[Grid], image: Grid) -> Grid:
        """Return the grid that all frames lie on. Blank ones may be left out, so the gaps need not be its step."""
        normal = grids[0].directions[:, 2]
        heights = np.array([each.matrix[:3, 3] @ normal for each in grids])
        offsets = np.unique(heights - heights.min())
        gaps = np.diff(offsets)
        image_step = float(np.abs(normal @ image.matrix[:3, :3]).max())
        gap = float(gaps[gaps > SAME_PLACE_MM].min(initial=np.inf))
        measures = dicom.frame_item(self.dataset, 0, "PixelMeasuresSequence")
        stated = [abs(float(measures.get(key) or 0)) for key in ("SpacingBetweenSlices", "SliceThickness")]
        steps = [gap if gap < 1.5 * image_step else 0, stated[0], image_step, stated[1], gap]
        for step in (each for each in steps if 0 < each < np.inf):
            if np.abs(offsets / step - np.round(offsets / step)).max() <= TOLERANCE_VOXELS:
                count = round(offsets[-1] / step) + 1
                lowest = grids[int(heights.argmin())].matrix
                highest = grids[int(heights.argmax())].matrix
                lowest[:3, 2] = (highest[:3, 3] - lowest[:3, 3]) / (count - 1) if count > 1 else normal * step
                check_size(shape := (*grids[0].shape[:2], count))
                return Grid.of(shape, lowest)
        raise UserError("its frames lie neither on the image's grid nor on one of their own")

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


def _is_aligned(frame: Grid, image: Grid) -> bool:
    """Whether a frame's pixels are voxels of an image's grid, were that grid to go on without end."""
    reach = max(frame.shape)
    start = np.linalg.solve(image.matrix, frame.matrix)[:3, 3].round() - reach
    return place(frame, image.part(start, (2 * reach + 1,) * 3), cropped=True) is not None


def build(mask: Mask, files: Sequence[Path], content: Content, part: str = "") -> Dataset:
    """Make a SEG with a segment for every class, numbered as the class is. It includes the classes inside it."""
    import highdicom

    grid, frames, headers = referred_to(files, part)
    sources = list(headers.values())
    if dicom.frame_count(sources[0]) > 1:
        if len(sources) > 1 or sources[0].NumberOfFrames != len(frames):
            raise UserError("a SEG cannot be written for a multi-frame series with several channels or files")
        mask = mask[:, :, np.argsort([frame.number for frame in frames])]
    algorithm = highdicom.AlgorithmIdentificationSequence(CREATOR, _concept(ARTIFICIAL_INTELLIGENCE), __version__)
    segments = [
        highdicom.seg.SegmentDescription(
            number,
            as_label(each.name),
            _concept(_category(each.coded)),
            _concept(each.coded or TISSUE),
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


def _concept(code: Code) -> Any:
    from pydicom.sr import coding

    return coding.Code(*code)


def _category(code: Code | None) -> Code:
    """Go by DICOM's own lists of lesions and of tissues. Any other code is taken for anatomy."""
    from pydicom.sr import codedict

    codes: Any = codedict.codes
    if code is None or _concept(code) in codes.cid7166:
        return TISSUE
    return LESION if _concept(code) in codes.cid7159 else ANATOMY
