import numpy as np
import pytest
import torch
from scipy.spatial.distance import cdist, pdist
from scipy.stats import entropy
from sklearn.decomposition import PCA

from nextslice.model.inference.plan import Box
from nextslice.model.networks.unet import UNet, UNetArchitecture
from nextslice.model.scoring import embedding
from nextslice.model.scoring.embedding import locate, pca, umap
from nextslice.model.scoring.forward import measure
from nextslice.model.scoring.neighbours import nearest
from nextslice.model.scoring.pool import measures_for
from nextslice.model.scoring.sketch import SKETCH_LENGTH, sketch

CPU = torch.device("cpu")
RNG = np.random.default_rng


def scored(needs, box=Box(4, 0, 20, 32)):  # noqa: B008
    network = UNet(UNetArchitecture(width=4, levels=3, convolutions=1), channels=1, classes=2).for_inference()
    images = RNG(0).normal(size=(70, 1, 32, 32)).astype(np.float32)
    logits = network(torch.from_numpy(images)).logits
    arrays = measure(network, list(images), [box] * 70, measures_for(needs))
    return arrays, logits


@pytest.mark.usefixtures("float32")
def test_entropy_is_shannons_summed_over_a_slice_without_its_padding():
    arrays, logits = scored({"entropy"})
    expected = entropy(logits.softmax(1).numpy(), axis=1)[:, 4:24].sum((1, 2))
    assert arrays["entropy"] == pytest.approx(expected, rel=1e-4)


def test_the_sketch_keeps_distances():
    features = torch.from_numpy(RNG(0).random((20, 100, 15, 17), np.float32) ** 4)
    sketched = sketch(features)
    assert sketched.shape == (20, SKETCH_LENGTH)
    assert pdist(sketched) == pytest.approx(pdist(features.flatten(1)), rel=0.07)


def test_neighbours_are_exact_even_far_from_the_origin():
    points = RNG(0).normal(size=(200, 30)) + 1000
    indices, distances = nearest(points, points, 15, CPU)
    assert np.array_equal(indices, cdist(points, points).argsort(axis=1)[:, :15])
    assert distances == pytest.approx(np.sort(cdist(points, points), axis=1)[:, :15], abs=1e-2)


@pytest.mark.parametrize("distinct", [1, 2, 3, 4, 5, 6, 16, 17])
@pytest.mark.parametrize("columns", [1, 8])
def test_umap_takes_any_pool_and_keeps_identical_slices_together(distinct, columns):
    features = np.concatenate([RNG(0).normal(size=(distinct - 1, columns)), np.zeros((300, columns))])
    points = umap(features, seed=0, device=CPU)
    assert np.isfinite(points).all()
    assert len(np.unique(points, axis=0)) == distinct


def test_umap_separates_groups_repeatably_and_places_newcomers_with_their_own():
    groups = np.repeat(np.arange(3), 40)
    features = RNG(0).normal(size=(120, 50)) + 8 * np.eye(50)[groups]
    threads = torch.get_num_threads()
    points = umap(features, seed=3, device=CPU)
    assert np.array_equal(points, umap(features, seed=3, device=CPU))
    assert torch.get_num_threads() == threads
    assert (groups[cdist(points, points).argsort(axis=1)[:, :10]] == groups[:, None]).all()
    assert groups[cdist(locate(8 * np.eye(50)[:3], features, points, CPU), points).argmin(axis=1)].tolist() == [0, 1, 2]


def test_a_large_pools_map_is_fitted_on_a_sample_and_places_the_rest(monkeypatch):
    monkeypatch.setattr(embedding, "MAX_FITTED", 60)
    groups = np.arange(300) % 3
    points = umap(RNG(0).normal(size=(300, 8)) + 30 * np.eye(8)[groups], seed=0, device=CPU)
    middles = [points[groups == group].mean(axis=0) for group in range(3)]
    assert np.array_equal(cdist(points, middles).argmin(axis=1), groups)


@pytest.mark.usefixtures("float32")
def test_class_entropy_is_the_mean_entropy_then_each_classs_share_of_it():
    arrays, logits = scored({"class_entropy"})
    p = logits.softmax(1).numpy()[:, :, 4:24]
    expected = [np.mean(weight * entropy(p, axis=1), axis=(1, 2)) for weight in (1, p[:, 1], p[:, 2])]
    assert arrays["class_entropy"] == pytest.approx(np.transpose(expected), rel=1e-4)


@pytest.mark.usefixtures("float32")
def test_the_gradient_is_the_one_that_a_backward_pass_gives():
    torch.manual_seed(0)
    network = UNet(UNetArchitecture(width=4, levels=3, convolutions=1), channels=1, classes=2).eval()
    torch.nn.init.zeros_(network.head.bias)
    image = torch.randn(1, 1, 32, 32)
    logits = network(image).logits
    torch.nn.functional.cross_entropy(logits, logits.argmax(1)).backward()
    arrays = measure(network.for_inference(), list(image.numpy()), [Box(0, 0, 32, 32)], {"gradient"})
    assert arrays["gradient"].reshape(3, 4)[1:] == pytest.approx(network.head.weight.grad.numpy()[..., 0, 0], abs=1e-6)


def test_pca_is_scikit_learns():
    features = RNG(0).normal(size=(100, 30)) * np.geomspace(10, 0.01, 30) + 5
    expected = np.abs(PCA(2).fit_transform(features))
    assert np.abs(pca(features, seed=0, device=CPU)) == pytest.approx(expected, abs=1e-3)
