import numpy as np

from nextslice.interaction.outline import resized
from nextslice.interaction.tuning import Example, tune
from nextslice.model.networks import hub
from nextslice.model.networks.devices import CPU
from nextslice.model.networks.sam import INSIDE, Sam
from tests import needs


def test_a_tuned_decoder_draws_the_studys_outline_and_sams_own_stays_as_it_was():
    needs.weights(hub.SAM)
    sam = Sam.load(None, CPU, side=128)
    distance = np.hypot(*(np.indices((64, 64)) - 32))
    with_margin, embedding = distance < 20, sam.encode((distance < 12)[None] * 0.8)

    def dice(model):
        masks, trust = model.decode(embedding, np.array([[0.5, 0.5]]), [INSIDE])
        found = resized(masks[trust.argmax()], (64, 64)) > 0
        return 2 * (found & with_margin).sum() / (found.sum() + with_margin.sum())

    before, tuned = dice(sam), sam.with_own_decoder()
    list(tune(tuned, [Example(embedding, with_margin)] * 5, np.random.default_rng(0)))
    assert before < 0.7
    assert dice(tuned) > 0.85
    assert dice(sam) == before
