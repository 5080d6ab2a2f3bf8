"""SAM 2.1 tiny (Ravi et al. 2024), which segments whatever is pointed at. Its makers' weights are under Apache-2.0."""

import copy
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Self

import torch
from torch import Tensor, nn

from nextslice.arrays import Array, Floats
from nextslice.errors import UserError
from nextslice.model.networks.base import resized
from nextslice.model.networks.devices import mixed_precision
from nextslice.model.networks.hub import SAM

SIDE = 512
"""The side of the pictures that it is given. It is half of what it was trained at, and five times as fast."""
MEAN = (0.485, 0.456, 0.406)
STD = (0.229, 0.224, 0.225)
OUTSIDE, INSIDE, TOP_LEFT, BOTTOM_RIGHT = range(4)
"""What a point says."""

Embedding = list[Tensor]


@dataclass(frozen=True)
class Sam:
    """The slow encoder, which runs once for a picture, and the quick decoder, which runs for each prompt."""

    model: Any
    side: int
    is_tuned: bool = False
    """A tuned decoder knows what is meant, and offers one mask even for a lone point."""

    @classmethod
    def load(cls, weights: Path | None, device: torch.device, side: int = SIDE) -> Self:
        """Read it from the folder that `nextslice weights` wrote, or else from huggingface.co or its cache."""
        import transformers  # slow to import, and only clicks need it

        transformers.logging.set_verbosity_error()
        transformers.logging.disable_progress_bar()
        try:
            folder = SAM.folder(weights)
            config: Any = transformers.Sam2Config.from_pretrained(folder)
            config.prompt_encoder_config.image_size = side
            config.vision_config.backbone_feature_sizes = [[side // stride] * 2 for stride in (4, 8, 16)]
            loaded: Any = transformers.Sam2Model.from_pretrained(folder, config=config, output_loading_info=True)
            if loaded[1]["missing_keys"]:
                raise ValueError("they are those of another network")
            return cls(loaded[0].eval().to(device), side)
        except Exception as error:
            cause = str(error).strip().partition("\n")[0]
            raise UserError(f"The weights of {SAM.name} could not be loaded ({cause}).") from error

    def with_own_decoder(self) -> Self:
        """Return a copy to tune, which shares the encoder."""
        encoder = self.model.vision_encoder
        model = copy.deepcopy(self.model, {id(encoder): encoder})
        model.mask_decoder.dynamic_multimask_via_stability = False
        return replace(self, model=model, is_tuned=True)

    def decoder_parameters(self) -> list[nn.Parameter]:
        return [*self.model.mask_decoder.parameters(), *self.model.prompt_encoder.mask_embed.parameters()]

    @torch.no_grad()
    def encode(self, picture: Array) -> Embedding:
        """Encode one or three channels of (C, H, W), from 0 for black to 1 for white."""
        mean, std = (torch.tensor(each, device=self.model.device)[:, None, None] for each in (MEAN, STD))
        with mixed_precision(self.model.device):
            levels = self.model.get_image_embeddings((self._resized(picture, self.side) - mean) / std)
        return [level.float() for level in levels]

    def forward(
        self, embedding: Embedding, points: Array, kinds: Sequence[int], logits: Floats | None
    ) -> tuple[Tensor, Tensor]:
        """Return the logits of each mask that it offers, on a square of a quarter of `side`, and its trust in each.

        A lone point is ambiguous, and gets three masks.

        Args:
            points: Rows and columns, as shares of the picture's height and width.
            logits: The mask so far, at any resolution.
        """
        places = torch.tensor(points[:, ::-1] * self.side - 0.5, dtype=torch.float32, device=self.model.device)
        output = self.model(
            image_embeddings=embedding,
            input_points=places[None, None],
            input_labels=torch.tensor([[kinds]], device=self.model.device),
            input_masks=None if logits is None else self._resized(logits[None], self.side // 4),
            multimask_output=len(kinds) == 1 and not self.is_tuned,
        )
        return output.pred_masks[0, 0], output.iou_scores[0, 0]

    @torch.inference_mode()
    def decode(
        self, embedding: Embedding, points: Array, kinds: Sequence[int], logits: Floats | None = None
    ) -> tuple[Floats, Floats]:
        """Run `forward` for its results alone."""
        masks, trust = self.forward(embedding, points, kinds, logits)
        return masks.cpu().numpy(), trust.cpu().numpy()

    def _resized(self, planes: Array, side: int) -> Tensor:
        batch = torch.tensor(planes[None].copy(), dtype=torch.float32, device=self.model.device)
        return resized(batch, side)
