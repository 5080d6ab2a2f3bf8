"""Made-up DICOM series."""

import numpy as np
from pydicom import Dataset
from pydicom.dataset import FileMetaDataset
from pydicom.uid import ExplicitVRLittleEndian, MRImageStorage, generate_uid

from nextslice.images.dicom import seg
from nextslice.images.dicom.derived import Content, Structure

PATIENT = "Müller^Zaphod^Not^A^Real^Person^At^All"
LPS = np.diag([-1.0, -1.0, 1.0, 1.0])


def item(**attributes):
    made = Dataset()
    made.update(attributes)
    return made


def seg_of(mask, files, record):
    structures = [Structure(name, "#ffffff", "", [number]) for number, name in enumerate(record.classes, 1)]
    return seg.build(mask, files, Content(structures, record, "SEMIAUTOMATIC", "made up"))


def instances(voxels, affine, *, uid=None, **attributes):
    """One for each slice along the last axis."""
    uid, lps = uid or generate_uid(entropy_srcs=[voxels.tobytes().hex()[:4000]]), LPS @ affine
    spacing = np.linalg.norm(lps[:3, :3], axis=0)
    for index in range(voxels.shape[2]):
        dataset = Dataset()
        dataset.file_meta = FileMetaDataset()
        dataset.file_meta.TransferSyntaxUID = ExplicitVRLittleEndian
        values = {
            "SpecificCharacterSet": "ISO_IR 100",
            "SOPClassUID": MRImageStorage,
            "SOPInstanceUID": generate_uid(),
            "Modality": "MR",
            "PatientName": PATIENT,
            "PatientID": "1",
            "StudyInstanceUID": "1.2.826.0.1.3680043.8.498.1",
            "SeriesInstanceUID": uid,
            "FrameOfReferenceUID": "1.2.826.0.1.3680043.8.498.2",
            "InstanceNumber": index + 1,
            "ImagePositionPatient": np.round(lps @ [0, 0, index, 1], 5)[:3].tolist(),
            "ImageOrientationPatient": np.round(lps[:3, :2] / spacing[:2], 7).T.ravel().tolist(),
            "PixelSpacing": np.round(spacing[1::-1], 7).tolist(),
            "SliceThickness": 1,
            "Columns": voxels.shape[0],
            "Rows": voxels.shape[1],
            "SamplesPerPixel": 1,
            "PhotometricInterpretation": "MONOCHROME2",
            "BitsAllocated": 16,
            "BitsStored": 16,
            "HighBit": 15,
            "PixelRepresentation": 1,
            "PixelData": voxels[:, :, index].T.astype("<i2").tobytes(),
        }
        dataset.update(values | attributes)
        yield dataset


def write_series(folder, voxels, affine, *, prefix="IM", **attributes):
    """The files have no suffix, and their names are not in the slices' order. Returns them in that order."""
    folder.mkdir(parents=True, exist_ok=True)
    numbers = np.random.default_rng(0).permutation(voxels.shape[2])
    paths = [folder / f"{prefix}{number}" for number in numbers]
    for path, dataset in zip(paths, instances(voxels, affine, **attributes), strict=True):
        dataset.save_as(path, enforce_file_format=True)
    return paths
