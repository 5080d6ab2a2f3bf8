"""The values of a DICOM file. GDCM, through ITK, decodes and rescales them."""

from contextlib import suppress
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import SimpleITK as sitk
from pydicom import Dataset
from pydicom.dataset import FileMetaDataset
from pydicom.pixels import apply_color_lut, pixel_array
from pydicom.uid import MultiFrameGrayscaleWordSecondaryCaptureImageStorage, RLELossless, generate_uid

from nextslice.arrays import Array
from nextslice.errors import UserError
from nextslice.images.dicom import headers as dicom

PIXEL_MODULE = (
    *("SamplesPerPixel", "PhotometricInterpretation", "PlanarConfiguration", "NumberOfFrames", "Rows", "Columns"),
    *("BitsAllocated", "BitsStored", "HighBit", "PixelRepresentation", "PixelData"),
)


def decode(path: Path) -> Array:
    """Return a file's values as (frames, rows, columns, channels). In a grey image, brighter is always higher."""
    dataset = dicom.header(path)
    count = dicom.frame_count(dataset)
    shape = (count, dataset.Rows, dataset.Columns, -1)
    if dataset.get("PhotometricInterpretation") == "PALETTE COLOR":
        colours = apply_color_lut(_stored_values(dicom.whole(path)), dataset).reshape(shape)[..., :3]
        has_wide_table = np.frombuffer(dataset.get("RedPaletteColorLookupTableData", b"\xff\xff"), "<u2").max() > 255
        return colours >> 8 if colours.itemsize > 1 and has_wide_table else colours

    items = [dicom.frame_item(dataset, number, "PixelValueTransformationSequence") for number in range(count)]
    rescales = [(float(item.get("RescaleSlope") or 1), float(item.get("RescaleIntercept") or 0)) for item in items]
    if len(set(rescales)) == 1 and "BitsStored" in dataset and not is_misread_by_gdcm(dataset):
        with suppress(RuntimeError):  # GDCM also gives up on headers whose pixels it could decode
            return through_gdcm(path).reshape(shape)
    values = _stored_values(dicom.whole(path)).reshape(shape)
    return np.stack(
        [
            (frame * np.float64(slope) + shift).astype(np.float32)
            for frame, (slope, shift) in zip(values, rescales, strict=True)
        ]
    )


def is_misread_by_gdcm(dataset: Dataset) -> bool:
    """GDCM mixes up the bytes of run-length encoded colours of more than 8 bits."""
    is_deep_colour = dataset.get("SamplesPerPixel") == 3 and dataset.BitsAllocated > 8
    return is_deep_colour and dataset.file_meta.TransferSyntaxUID == RLELossless


def through_gdcm(path: Path) -> Array:
    with dicom.unzipped(path) as plain:
        return sitk.GetArrayFromImage(sitk.ReadImage(str(plain), imageIO="GDCMImageIO"))


def _stored_values(dataset: Dataset) -> Array:
    """Decode pixels without their rescaling or palette, by giving GDCM a copy that holds nothing else."""
    if "PixelData" not in dataset or is_misread_by_gdcm(dataset):  # floats have an attribute of their own
        return pixel_array(dataset, allow_excess_frames=False)
    bare = Dataset({dataset[keyword].tag: dataset[keyword] for keyword in PIXEL_MODULE if keyword in dataset})
    bare.SOPClassUID, bare.SOPInstanceUID = MultiFrameGrayscaleWordSecondaryCaptureImageStorage, generate_uid()
    if bare.get("PhotometricInterpretation") == "PALETTE COLOR":
        del bare.PhotometricInterpretation
        bare.PhotometricInterpretation = "MONOCHROME2"
    bare.file_meta = FileMetaDataset()
    bare.file_meta.TransferSyntaxUID = syntax = dataset.file_meta.TransferSyntaxUID
    is_implicit, is_little_endian = dataset.original_encoding  # a private syntax does not tell
    with TemporaryDirectory() as folder:
        copy = Path(folder, "pixels.dcm")
        try:
            bare.save_as(copy, implicit_vr=is_implicit, little_endian=is_little_endian, enforce_file_format=True)
            return through_gdcm(copy)
        except (RuntimeError, ValueError):
            kind = "a private transfer syntax" if syntax.is_private else syntax.name
            raise UserError(
                f"the pixels of its image number {dataset.get('InstanceNumber') or 0} are damaged, or in a form that "
                f"cannot be decoded ({kind}); export it again without compression"
            ) from None
