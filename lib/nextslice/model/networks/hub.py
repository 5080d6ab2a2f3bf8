"""The pretrained weights that nextslice uses, and where they come from. No image or label goes to the hub."""

import math
import shutil
import threading
import time
from concurrent.futures import Future, wait
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from nextslice.durable import replacing

WEIGHTS = "model.safetensors"
SECONDS_OF_SILENCE = 10.0
"""A download is waited for as long as bytes arrive, and this much longer."""
SECONDS_OF_SILENCE_ON_RETRY = 2.0
SECONDS_BETWEEN_LOOKS = 0.2
SECONDS_BETWEEN_DOWNLOADS = 300
CHUNK_BYTES = 2**14


@dataclass(frozen=True)
class Pretrained:
    """One commit of a repository on huggingface.co. Whatever is pushed there later changes no study."""

    repository: str
    revision: str
    purpose: str
    files: tuple[str, ...] = (WEIGHTS,)

    @property
    def name(self) -> str:
        return self.repository.partition("/")[2]

    def folder(self, weights: Path | None) -> Path:
        """Return the folder with its files: inside `weights`, or else in the hub's cache, filled if need be.

        If the hub is silent, this raises `TimeoutError`. The download goes on, and a later call may find it done.
        """
        if weights is None:
            return self._cached() or self._fetch_unless_silent()
        for name in self.files:
            if not (weights / self.name / name).is_file():
                raise FileNotFoundError(f"there is no {weights / self.name / name}")
        return weights / self.name

    def is_at_hand(self) -> bool:
        """Return whether it is in the hub's cache. If not, a download begins in the background, now and then."""
        if self._cached():
            return True
        with _STARTING:
            download = _DOWNLOADS.get(self)
            is_due = time.monotonic() > _BEGUN.get(self, -math.inf) + SECONDS_BETWEEN_DOWNLOADS
            if is_due and (download is None or download.done()):
                _DOWNLOADS[self] = self._fetch_in_background()
                _BEGUN[self] = time.monotonic()
        return False

    def copy_to(self, weights: Path) -> None:
        """Put its files where `folder` looks for them."""
        source = self.fetch()
        for name in self.files:
            with replacing(weights / self.name / name) as temporary:
                shutil.copyfile(source / name, temporary)

    def fetch(self) -> Path:
        """Return its folder in the hub's cache. A download may take as long as the hub's own client allows."""
        if cached := self._cached():
            return cached
        from huggingface_hub import constants, hf_hub_download

        # The client reads its environment when it is imported, which timm may have done already.
        constants.HF_HUB_DISABLE_TELEMETRY = True
        # With these two, the cache grows as the bytes arrive, which shows that a slow download is alive.
        constants.HF_HUB_DISABLE_XET = True
        constants.DOWNLOAD_CHUNK_SIZE = CHUNK_BYTES
        paths = [hf_hub_download(self.repository, name, revision=self.revision, token=False) for name in self.files]
        return Path(paths[0]).parent

    def _cached(self) -> Path | None:
        """Look on disk alone. `hf_hub_download` makes a request of its own even with `local_files_only`."""
        from huggingface_hub import try_to_load_from_cache

        paths = [try_to_load_from_cache(self.repository, name, revision=self.revision) for name in self.files]
        return Path(str(paths[0])).parent if all(isinstance(path, str) for path in paths) else None

    def _fetch_unless_silent(self) -> Path:
        """The client's own time-outs add up to minutes, over its retries and each of the host's addresses."""
        with _STARTING:
            download = _DOWNLOADS.get(self)
            patience = SECONDS_OF_SILENCE if download is None else SECONDS_OF_SILENCE_ON_RETRY
            if download is None or download.done():
                download = _DOWNLOADS[self] = self._fetch_in_background()
        size = self._bytes_in_cache()
        grew_at = time.monotonic()
        while not wait([download], SECONDS_BETWEEN_LOOKS).done:
            if (new_size := self._bytes_in_cache()) != size:
                size = new_size
                grew_at = time.monotonic()
            elif time.monotonic() - grew_at > patience:
                raise TimeoutError("huggingface.co does not answer")
        return download.result()

    def _fetch_in_background(self) -> Future[Path]:
        """An executor's thread would keep the process from ending."""
        download = Future[Path]()

        def run() -> None:
            try:
                download.set_result(self.fetch())
            except Exception as error:
                download.set_exception(error)

        threading.Thread(target=run, name="weights", daemon=True).start()
        return download

    def _bytes_in_cache(self) -> int:
        """This also counts what another process is downloading, whose lock ours then waits for."""
        from huggingface_hub import constants

        size = 0
        for path in Path(constants.HF_HUB_CACHE, f"models--{self.repository.replace('/', '--')}").glob("blobs/*"):
            with suppress(FileNotFoundError):  # a finished file is renamed
                size += path.stat().st_size
        return size


_DOWNLOADS: dict[Pretrained, Future[Path]] = {}
"""This process's latest attempt at each."""
_BEGUN: dict[Pretrained, float] = {}
"""When each was last tried for with nobody waiting."""
_STARTING = threading.Lock()

SAM = Pretrained(
    "facebook/sam2.1-hiera-tiny", "de431c4043854a71d8101e17995dfe596bf101a5", "clicks", ("config.json", WEIGHTS)
)
EVERY = (
    Pretrained("timm/convnext_atto.d2_in1k", "435c0a8d02d5b872e90c8cde36887465982cb399", "the default network"),
    SAM,
    Pretrained(
        "timm/vit_small_patch14_dinov2.lvd142m",
        "4610ca143709d58a633b6397a74412c2c3842454",
        "the quick model, the strategy meal, and learning from image-level classes",
    ),
    Pretrained(
        "timm/resnet18.a1_in1k",
        "491b427b45c94c7fb0e78b5474cc919aff584bbf",
        "the paper's segmenter for image-level classes",
    ),
    Pretrained(
        "timm/resnet50.a1_in1k",
        "767268603ca0cb0bfe326fa87277f19c419566ef",
        "the paper's classifier of image-level classes",
    ),
    Pretrained("timm/convnext_tiny.in12k_ft_in1k", "aa096f03029c7f0ec052013f64c819b34f8ad790", "the larger encoder"),
)
BY_NAME = {each.name: each for each in EVERY}
