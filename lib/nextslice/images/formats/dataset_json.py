"""The `dataset.json` of nnU-Net and of the Medical Segmentation Decathlon."""

import json
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

FILE_NAME = "dataset.json"
MAX_BYTES = 2**26
MAX_DEPTH = 3
NORMALISATIONS = {"zscore", "nonorm", "rescale_to_0_1", "rgb_to_0_1", "nonct"}


@dataclass(frozen=True)
class DatasetJson:
    """What a data set says about its channels and its masks' values."""

    channels: int | None
    regions: dict[str, tuple[int, ...]]
    """The values that each name stands for in its masks. nnU-Net's regions have several."""
    channel_names: tuple[str, ...] = ()
    """In lower case. There are none where they only name a normalisation."""

    @classmethod
    def above(cls, folder: Path) -> Self | None:
        """Read the file that describes a folder, if it has one. A file of that name may well be something else."""
        for path in (each / FILE_NAME for each in [folder.absolute(), *folder.absolute().parents][:MAX_DEPTH]):
            try:
                if path.stat().st_size <= MAX_BYTES:
                    content = json.loads(path.read_bytes())
                    channels = content.get("channel_names") or content.get("modality") or ()
                    regions = _regions(content.get("labels", {}))
                    if not isinstance(channels, dict):
                        return cls(None, regions)
                    return cls(len(channels), regions, _channel_names(channels))
            except FileNotFoundError:
                continue
            except (OSError, ValueError, TypeError, AttributeError):
                return cls(None, {})
        return None


def _regions(labels: dict[str, Any]) -> dict[str, tuple[int, ...]]:
    if all(key.isdecimal() and isinstance(name, str) for key, name in labels.items()):  # the Decathlon's way round
        return {name: tuple(int(key) for key in labels if labels[key] == name) for name in labels.values()}
    return {name: tuple(map(int, values if isinstance(values, list) else [values])) for name, values in labels.items()}


def _channel_names(channels: dict[str, Any]) -> tuple[str, ...]:
    names = tuple(str(channels.get(str(number), number)).strip().lower() for number in range(len(channels)))
    return () if any(name in NORMALISATIONS or name.isdecimal() for name in names) else names
