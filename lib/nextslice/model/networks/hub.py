"""The pretrained weights that nextslice uses, and where they come from. No image or label goes to the hub."""

import shutil
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from nextslice.durable import replacing

WEIGHTS = "model.safetensors"


@dataclass(frozen=True)
class Pretrained:
    """One repository on huggingface.co."""

    repository: str
    purpose: str = ""
    files: tuple[str, ...] = (WEIGHTS,)

    @property
    def name(self) -> str:
        return self.repository.partition("/")[2]

    def folder(self, weights: Path | None) -> Path:
        """Return the folder with its files: inside `weights`, or else in the hub's cache, filled if need be."""
        if weights is None:
            return [self._cached(name) for name in self.files][-1].parent
        if absent := [name for name in self.files if not (weights / self.name / name).is_file()]:
            raise FileNotFoundError(f"there is no {weights / self.name / absent[0]}")
        return weights / self.name

    def copy_to(self, weights: Path) -> None:
        """Put its files where `folder` looks for them."""
        for name in self.files:
            with replacing(weights / self.name / name) as temporary:
                shutil.copyfile(self._cached(name), temporary)

    def _cached(self, name: str) -> Path:
        """A file that has been fetched once is never asked about again, so a machine that is offline does not wait."""
        from huggingface_hub import hf_hub_download

        with suppress(FileNotFoundError):
            return Path(hf_hub_download(self.repository, name, local_files_only=True))
        return Path(hf_hub_download(self.repository, name))


SAM = Pretrained("facebook/sam2.1-hiera-tiny", "clicks", ("config.json", WEIGHTS))
EVERY = (
    Pretrained("timm/convnext_atto.d2_in1k", "the default network"),
    SAM,
    Pretrained("timm/vit_small_patch14_dinov2.lvd142m", "learning from image-level classes"),
    Pretrained("timm/resnet18.a1_in1k", "the paper's segmenter for image-level classes"),
    Pretrained("timm/mobilenetv2_100.ra_in1k", "the strategy meal"),
    Pretrained("timm/resnet50.a1_in1k", "the paper's classifier of image-level classes"),
)
