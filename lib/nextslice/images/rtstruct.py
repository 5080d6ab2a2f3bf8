"""DICOM RT Structure Sets, for import. scikit-image fills their contours."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from pydicom import Dataset

from nextslice.arrays import Array
from nextslice.errors import UserError
from nextslice.images import dicom, itk
from nextslice.images.grid import Grid
from nextslice.images.legend import Legend
from nextslice.images.masks import Drawing

OFF_SLICE = 0.3
"""How far a contour may lie from its slice, in slices. Planning systems round their coordinates."""


@dataclass(frozen=True)
class StructureSet:
    """The contours that a radiotherapy planning system drew on a series."""

    dataset: Dataset

    @property
    def series(self) -> str:
        """The name of the series that it was drawn on, or nothing if it does not say."""
        for frame in self.dataset.get("ReferencedFrameOfReferenceSequence") or ():
            for study in frame.get("RTReferencedStudySequence") or ():
                for series in study.get("RTReferencedSeriesSequence") or ():
                    return dicom.series_name(series.SeriesInstanceUID)
        return ""

    @property
    def names(self) -> dict[int, str]:
        """Each structure's name, by its number."""
        return {int(each.ROINumber): str(each.ROIName) for each in self.dataset.StructureSetROISequence}

    def drawing(self, grid: Grid, classes: Legend | Sequence[str], *, is_part: bool = False) -> Drawing:
        """Fill the contours of the structures that are named as classes. `is_part` passes over those off the grid."""
        from skimage.draw import polygon2mask

        legend, names = Legend.of(classes), self.names
        numbers = legend.numbers(list(names.values()))
        to_indices = np.linalg.inv(grid.matrix) @ itk.LPS
        mask, answered = np.zeros(grid.shape, np.uint8, order="F"), set()
        for structure in self.dataset.get("ROIContourSequence") or ():
            if not (number := numbers[name := names[int(structure.ReferencedROINumber)]]):
                continue
            inside: dict[int, Array] = defaultdict(lambda: np.zeros(grid.shape[:2], bool))
            for contour in structure.get("ContourSequence") or ():
                if not str(contour.ContourGeometricType).startswith("CLOSED"):
                    continue
                points = np.array(contour.ContourData, float).reshape(-1, 3) @ to_indices[:3, :3].T + to_indices[:3, 3]
                index = round(points[:, 2].mean())
                if 0 <= index < grid.shape[2] and np.abs(points[:, 2] - index).max() <= OFF_SLICE:
                    inside[index] ^= polygon2mask(grid.shape[:2], points[:, :2])  # a contour inside another is a hole
                elif not is_part:
                    raise UserError(f"a contour of its structure {name} lies on no slice of the image")
                answered.add(number)  # a structure with no contour was planned, but never drawn
            for index, plane in inside.items():
                legend.add_segments(mask[:, :, index], plane * np.uint8(number))
        if not answered:
            raise UserError("none of its structures that are named as classes has a closed contour")
        return Drawing(mask, legend.named(answered), has_names=True, passed_over=legend.unknown(names.values()))
