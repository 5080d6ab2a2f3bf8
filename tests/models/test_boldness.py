"""Making a network find as much as the quick model."""

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from nextslice.model.networks.convnext import ConvNeXtArchitecture, ConvNeXtUNet
from nextslice.model.quick.boldness import MAX_SHIFT, shifted, shifts_to_match

RAMP = torch.linspace(-10, 10, 4000).view(1, 40, 100)


def probabilities(*logits):
    return torch.cat([torch.zeros_like(RAMP), *logits]).softmax(dim=0)


@given(behind=st.floats(-5, 5))
def test_a_network_is_raised_by_what_it_lags_and_is_never_lowered(behind):
    pairs = [(probabilities(RAMP - behind), probabilities(RAMP))] * 2
    [shift] = shifts_to_match(pairs, [0.5], torch.ones(1))
    assert float(shift) == pytest.approx(min(max(behind, 0), MAX_SHIFT), abs=0.11)


def test_each_class_has_its_own_shift_which_is_less_if_the_quick_model_is_distrusted_or_finds_too_much():
    pairs = [(probabilities(RAMP - 6, -RAMP - 4), probabilities(RAMP - 4, -RAMP - 4))]
    assert shifts_to_match(pairs, [0.7, 0.7], torch.ones(2)).tolist() == pytest.approx([2, 0], abs=0.11)
    assert shifts_to_match(pairs, [0.25, 0.7], torch.ones(2)).tolist() == pytest.approx([1, 0], abs=0.11)
    assert shifts_to_match(pairs, [0.7, 0.7], torch.tensor([1.2, 1])).tolist() == pytest.approx([1, 0], abs=0.11)


def test_a_shift_is_in_the_networks_own_weights():
    network = ConvNeXtUNet(ConvNeXtArchitecture(width=4), channels=1, classes=2).eval()
    images = torch.randn(1, 1, 32, 32)
    gain = shifted(network, torch.tensor([2.0, 0]))(images).logits - network(images).logits
    torch.testing.assert_close(gain, torch.tensor([0, 2.0, 0])[:, None, None].expand_as(gain), atol=1e-4, rtol=0)
