"""This file's name sorts last: once the shared server has a model, no mask starts blank."""

import numpy as np

from tests.helpers import eventually
from tests.ohif.annotator import centre, green, white
from tests.pool import SHAPE, dim_noise


def test_the_prediction_is_loaded_and_can_be_accepted(annotator, pool, server):
    truth = np.zeros(SHAPE, np.uint8)
    truth[5:17, 18:28] = 1
    pool.holds(dim_noise() + 700 * truth.astype(np.int16))
    server.put(pool.name, truth * (np.arange(SHAPE[2]) < 3).astype(np.uint8), pool.affine, slices=[0, 1, 2])
    annotator.press("Train now")
    eventually(lambda: server.client.wait().round, seconds=600)
    annotator.reads("Round 1 learnt")

    annotator.panel.get_by_label("Strategy").select_option("entropy")
    sample = annotator.next_sample()
    assert sample["strategy"] == "entropy"
    (index,) = sample["slices"]
    predicted = server.client.infer(pool.name)
    assert (predicted == truth)[..., index].mean() > 0.95, "the model is too poor for this test"
    shown = annotator.sees(green)
    annotator.type("m")
    annotator.sees_no(green)
    assert shown[tuple(centre(annotator.sees(white)).astype(int)[::-1])]

    annotator.type("m")
    annotator.press("Submit Label")
    labels = pool.labels()
    assert np.array_equal(pool.final()[..., index], predicted[..., index])
    assert (labels["versions"][-1]["confirmed"], labels["drafts"]) == ({str(index): "accepted"}, [])

    annotator.sees(green)
    annotator.type("x", "Enter")
    assert list(pool.labels()["versions"][-1]["confirmed"].values()) == ["corrected"]
