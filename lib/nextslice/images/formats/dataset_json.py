"""The `dataset.json` of nnU-Net and of the Medical Segmentation Decathlon."""

import json
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

FILE_NAME = "dataset.json"
MAX_BYTES = 2**26
MAX_DEPTH = 3
IGNORE = "ignore"


@dataclass(frozen=True)
class DatasetJson:
    """What a data set says about its channels and its masks' values."""

    channels: int | None
    names: dict[int, str]
    """What each value of its masks means."""

    @classmethod
    def above(cls, folder: Path) -> Self | None:
        """Read the file that describes a folder, if it has one. A file of that name may well be something else."""
        for path in (each / FILE_NAME for each in [folder.absolute(), *folder.absolute().parents][:MAX_DEPTH]):
            try:
                if path.stat().st_size <= MAX_BYTES:
                    content = json.loads(path.read_bytes())
                    channels = content.get("channel_names") or content.get("modality") or ()
                    return cls(len(channels) if isinstance(channels, dict) else None, _names(content.get("labels", {})))
            except FileNotFoundError:
                continue
            except (OSError, ValueError, TypeError, AttributeError):
                return cls(None, {})
        return None


def _names(labels: dict[str, Any]) -> dict[int, str]:
    if all(key.isdecimal() and isinstance(name, str) for key, name in labels.items()):  # the Decathlon's way round
        return {int(value): name for value, name in labels.items() if int(value)}
    # A value that is in several of nnU-Net's regions stands for the smallest.
    regions = {name: values if isinstance(values, list) else [values] for name, values in labels.items()}
    by_size = sorted(regions, key=lambda name: -len(regions[name]))
    return {int(value): name for name in by_size for value in regions[name] if int(value)}
