"""Three strategies against scikit-activeml's implementations."""

import numpy as np
import pytest
from scipy.spatial.distance import cdist
from skactiveml.classifier import SklearnClassifier
from skactiveml.pool import Badge, CoreSet, TypiClust
from sklearn.linear_model import LogisticRegression

from nextslice.deal.settings import DealSettings
from nextslice.strategies import Pool

STRATEGIES = DealSettings.known_strategies()

pytestmark = pytest.mark.parametrize("seed", range(5))
LABELLED = 3


def picks(name, pool, count, rng):
    return [pick.row + LABELLED for pick in STRATEGIES[name](pool, count=count, rng=rng)]


def labels(size):
    return np.concatenate([np.arange(LABELLED), np.full(size - LABELLED, np.nan)])


def test_coreset(seed):
    points = np.random.default_rng(seed).normal(size=(80, 6))
    arrays = {"pixels": points[LABELLED:], "pixel_distance": cdist(points[LABELLED:], points[:1])[:, 0]}
    pool = Pool(77, arrays, {"pixels": points[1:LABELLED]})
    assert picks("coreset", pool, 10, None) == CoreSet(random_state=0).query(points, labels(80), batch_size=10).tolist()


def test_typiclust(seed):
    """Groups of unlike sizes, far enough apart for any k-means to find, and all with contrast."""
    rng = np.random.default_rng(seed)
    groups = np.concatenate([np.arange(LABELLED), np.repeat(np.arange(7), [40, 9, 12, 33, 27, 15, 6])])
    points = 50 * np.eye(7)[groups] + rng.normal(size=(len(groups), 7))
    size = len(groups) - LABELLED
    pool = Pool(
        size, {"thumbnails": points[LABELLED:], "off_centre": np.zeros(size)}, {"thumbnails": points[:LABELLED]}
    )
    theirs = TypiClust(k=20, random_state=0).query(points, labels(len(groups)), batch_size=4)
    assert picks("typiclust", pool, 4, rng) == theirs.tolist()


def test_badge(seed):
    """Given their random draws, we start where they do and weigh the slices as they do.

    Unlike k-means++ they count the origin as a centre, so these gradients lie far from it.
    """
    points = np.random.default_rng(seed).normal(size=(60, 4)) + 20
    known = np.minimum(labels(60), 1)
    classifier = SklearnClassifier(LogisticRegression(C=0.02), classes=[0, 1]).fit(points, known)
    theirs, chances = Badge(random_state=seed).query(
        points, known, classifier, fit_clf=False, batch_size=6, return_utilities=True
    )
    p = classifier.predict_proba(points)
    gradients = np.einsum("nk,nc->nkc", p - np.eye(2)[p.argmax(1)], points).reshape(60, -1)
    offered = []

    class TheirDraws:
        def choice(self, size, p):
            offered.append(p)
            return theirs[len(offered)] - LABELLED

    assert picks("badge", Pool(57, {"gradient": gradients[LABELLED:]}), 6, TheirDraws()) == list(theirs)
    assert np.array(offered) == pytest.approx(np.nan_to_num(chances[1:, LABELLED:]), abs=1e-9)
