"""The two baselines that rest on a variational autoencoder of the frames, shrunk to 32 pixels a side.

VAAL (Sinha et al. 2019) trains it against a discriminator of labelled from unlabelled latents.
GGS (Dai et al. 2020) uses it to see where the segmentation loss's gradient would take a labelled frame.
"""

from collections.abc import Sequence
from itertools import pairwise

import numpy as np
import torch
from numpy.random import Generator
from torch import Tensor, nn
from torch.nn import functional

from nextslice.arrays import Array, Floats
from nextslice.model.inference.forward import stacked
from nextslice.model.networks.base import Network
from nextslice.model.networks.devices import Progress, seeded
from nextslice.model.training.examples import Batch, Example, in_batches
from nextslice.model.training.losses import LOSSES, LossName

SIDE = 32
LATENT = 16
FRAMES_PER_STEP = 32
LEARNING_RATE = 2e-3
ADVERSARIAL_WEIGHT = 10
GRADIENT_STEP = 0.1
"""The root mean square of the change to a frame, whose own is about 1."""


class Autoencoder(nn.Module):
    """A small variational autoencoder."""

    def __init__(self, channels: int) -> None:
        super().__init__()
        widths, bottom = (channels, 16, 32, 32), (32, SIDE // 8, SIDE // 8)
        down = [m for a, b in pairwise(widths) for m in (nn.Conv2d(a, b, 4, 2, 1), nn.ReLU())]
        up = [m for n in (3, 2, 1) for m in (nn.ReLU(), nn.ConvTranspose2d(widths[n], widths[n - 1], 4, 2, 1))]
        self.encoder = nn.Sequential(*down, nn.Flatten(), nn.Linear(int(np.prod(bottom)), 2 * LATENT))
        self.decoder = nn.Sequential(nn.Linear(LATENT, int(np.prod(bottom))), nn.Unflatten(1, bottom), *up)

    def mean(self, images: Tensor) -> Tensor:
        return self.encoder(_shrunk(images))[:, :LATENT]

    def forward(self, images: Tensor, rng: Generator) -> tuple[Tensor, Tensor]:
        """The latents' means, and the negative evidence lower bound of a frame."""
        small = _shrunk(images)
        mean, log_variance = self.encoder(small).chunk(2, dim=1)
        log_variance = log_variance.clamp(-10, 10)
        drawn = mean + (log_variance / 2).exp() * torch.from_numpy(rng.normal(size=mean.shape)).to(mean)
        divergence = (mean.square() + log_variance.exp() - 1 - log_variance).sum() / 2
        return mean, ((self.decoder(drawn) - small).square().sum() / 2 + divergence) / len(images)


def looks_labelled(
    unlabelled: Sequence[Array],
    labelled: Sequence[Array],
    *,
    steps: int,
    rng: Generator,
    device: torch.device,
    progress: Progress,
) -> Floats:
    """VAAL: for each unlabelled frame, the discriminator's logit that it is a labelled one."""
    if not labelled:
        return np.zeros(len(unlabelled), np.float32)
    with seeded(int(rng.integers(2**31))):
        vae = Autoencoder(len(unlabelled[0])).to(device)
        judge = nn.Sequential(nn.Linear(LATENT, 64), nn.ReLU(), nn.Linear(64, 64), nn.ReLU(), nn.Linear(64, 1))
    judge.to(device)
    for_vae, for_judge = (torch.optim.Adam(part.parameters(), LEARNING_RATE) for part in (vae, judge))
    half = FRAMES_PER_STEP // 2
    truth = (torch.arange(FRAMES_PER_STEP, device=device) < half).float()[:, None]
    for step in range(steps):
        mean, loss = vae(stacked(_some(labelled, half, rng) + _some(unlabelled, half, rng), device), rng)
        fooling = functional.binary_cross_entropy_with_logits(judge(mean), torch.ones_like(truth))
        _descend(for_vae, loss + ADVERSARIAL_WEIGHT * fooling)
        _descend(for_judge, functional.binary_cross_entropy_with_logits(judge(mean.detach()), truth))
        progress(step + 1, steps)
    with torch.no_grad():
        return judge(_latents(vae, unlabelled, device))[:, 0].cpu().numpy()


def gradient_steps(
    segmenter: Network,
    unlabelled: Sequence[Array],
    labelled: Sequence[Example],
    *,
    loss: LossName,
    steps: int,
    rng: Generator,
    progress: Progress,
) -> tuple[Floats, Floats]:
    """GGS: the unlabelled frames' latents; and for each labelled one, its latent before and after the step."""
    device, images = segmenter.device, [*unlabelled, *(example.image for example in labelled)]
    with seeded(int(rng.integers(2**31))):
        vae = Autoencoder(len(images[0])).to(device)
    optimiser = torch.optim.Adam(vae.parameters(), LEARNING_RATE)
    for step in range(steps):
        _descend(optimiser, vae(stacked(_some(images, FRAMES_PER_STEP, rng), device), rng)[1])
        progress(step + 1, steps)

    moves = np.zeros((len(labelled), 2, LATENT), np.float32)
    for row, example in enumerate(labelled):
        batch = Batch.of([example], classes=segmenter.classes, device=device)
        image = batch.images.requires_grad_()
        [gradient] = torch.autograd.grad(LOSSES[loss](segmenter(image).logits, batch), image)
        with torch.no_grad():
            harder = image + GRADIENT_STEP * gradient / gradient.square().mean().sqrt().clamp(min=1e-20)
            moves[row] = vae.mean(torch.cat([image, harder])).cpu().numpy()
    return _latents(vae, unlabelled, device).cpu().numpy(), moves


@torch.no_grad()
def _latents(vae: Autoencoder, images: Sequence[Array], device: torch.device) -> Tensor:
    return torch.cat([vae.mean(batch) for batch in in_batches(images, FRAMES_PER_STEP, device)])


def _shrunk(images: Tensor) -> Tensor:
    return functional.adaptive_avg_pool2d(images, SIDE)


def _some(images: Sequence[Array], count: int, rng: Generator) -> list[Array]:
    return [images[row] for row in rng.integers(len(images), size=count)]


def _descend(optimiser: torch.optim.Optimizer, loss: Tensor) -> None:
    optimiser.zero_grad()
    loss.backward()
    optimiser.step()
