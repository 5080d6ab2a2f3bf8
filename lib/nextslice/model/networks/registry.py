"""Every network by name. A checkpoint names its network, and gives that network's own options."""

from collections.abc import Callable
from typing import Annotated

from pydantic import Field

from nextslice.model.networks.base import Network
from nextslice.model.networks.convnext import ConvNeXtArchitecture, ConvNeXtUNet
from nextslice.model.networks.resunet import ResUNet, ResUNetArchitecture
from nextslice.model.networks.unet import UNet, UNetArchitecture

Architecture = Annotated[UNetArchitecture | ResUNetArchitecture | ConvNeXtArchitecture, Field(discriminator="network")]
NETWORKS: dict[str, Callable[..., Network]] = {"unet": UNet, "resunet": ResUNet, "convnext": ConvNeXtUNet}


def build_network(architecture: Architecture, *, channels: int, classes: int) -> Network:
    """Make an untrained network, drawing its weights from torch's global generator."""
    return NETWORKS[architecture.network](architecture, channels=channels, classes=classes)
