"""Synthetic scans: a body with an organ, a lesion inside it, and look-alikes outside it."""

from pathlib import Path

import nibabel as nib
import numpy as np
from numpy.random import Generator
from scipy.ndimage import gaussian_filter
from scipy.spatial.transform import Rotation

from nextslice.arrays import Array, Floats, Mask

CLASSES = ("organ", "lesion")


def write_phantoms(folder: Path, count: int, *, seed: int = 0) -> None:
    """Write `images/` and `labels/`. Size, spacing, orientation, contrast and noise all vary."""
    for kind in ("images", "labels"):
        (folder / kind).mkdir(parents=True, exist_ok=True)
    for number in range(count):
        image, mask, affine = phantom(np.random.default_rng([seed, number]))
        for kind, voxels in (("images", image), ("labels", mask)):
            nib.save(nib.Nifti1Image(voxels, affine), folder / kind / f"phantom_{number + 1:02d}.nii.gz")


def phantom(rng: Generator) -> tuple[Array, Mask, Floats]:
    """Generate one scan. Returns its voxels, its mask and its affine."""
    shape = (*rng.integers(54, 65, size=2), rng.integers(14, 21))
    points = np.stack(np.meshgrid(*(np.linspace(-1, 1, length) for length in shape), indexing="ij"), axis=-1)

    def texture(scale: float) -> Floats:
        noise: Floats = gaussian_filter(rng.normal(size=shape), (scale, scale, scale / 3))
        return noise / noise.std()

    def blob(centre: Floats, radii: Floats) -> Array:
        rotated = (points - centre) @ Rotation.from_euler("z", rng.uniform(0, np.pi)).as_matrix()
        return np.linalg.norm(rotated / radii, axis=-1) + 0.08 * texture(5) < 1

    centre = rng.uniform(-0.2, 0.2, 3)
    body = blob(np.zeros(3), rng.uniform([0.85, 0.75, 1.3], [0.95, 0.9, 1.8]))
    organ = body & blob(centre, rng.uniform([0.4, 0.28, 0.55], [0.55, 0.4, 0.8]))
    lesion = organ & blob(centre + rng.uniform(-0.12, 0.12, 3), rng.uniform([0.14, 0.14, 0.3], [0.24, 0.22, 0.45]))

    signal = 0.4 * body
    for _ in range(6):
        decoy = body & blob(rng.uniform(-0.7, 0.7, 3), rng.uniform([0.06, 0.06, 0.3], [0.16, 0.16, 0.9]))
        signal[decoy] = rng.choice([0.12, 0.7, 1.0])
    signal[organ] = rng.uniform(0.6, 0.75)
    signal[lesion] = rng.uniform(0.9, 1.1)
    signal = gaussian_filter(signal * (1 + 0.07 * texture(2) + 0.08 * texture(12)), (0.6, 0.6, 0))
    image = np.abs(signal + rng.normal(0, rng.uniform(0.03, 0.08), shape)) * rng.uniform(300, 3000)

    pixel_mm = rng.uniform(1.9, 2.1)
    affine = np.diag([pixel_mm * rng.choice([-1, 1]), pixel_mm * rng.choice([-1, 1]), rng.uniform(4, 6), 1])
    affine[:3, 3] = -affine[:3, :3] @ np.array(shape) / 2
    return image.astype(np.int16), organ.astype(np.uint8) + lesion, affine
