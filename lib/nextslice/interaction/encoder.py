"""SAM's slow work, in a thread of its own: encoding views ahead of the clicks, and else learning from the labels."""

import logging
import threading
from collections import deque
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import suppress
from pathlib import Path

import numpy as np
import torch
from cachetools import LRUCache

from nextslice.arrays import Array
from nextslice.errors import UserError
from nextslice.images.region import Region
from nextslice.interaction.tuning import Example, tune
from nextslice.interaction.views import View
from nextslice.model.networks.sam import Embedding, Sam

logger = logging.getLogger(__name__)

KEPT_VIEWS = 48
"""The embeddings that are kept. Each takes 4 MB."""
WAITING_VIEWS = 8
"""The views that may wait in each queue. Older ones are dropped, as whoever wanted them has moved on."""
SECONDS_TO_LOAD = 20
"""How long a click waits for SAM to load. A download takes longer, and clicks do without SAM meanwhile."""

Labelled = tuple[View, Mapping[str, Array]]
"""A slice, and where each class is on it, by id."""


class Encoder:
    """Loads SAM when a view is first wanted, and keeps the latest embeddings."""

    def __init__(self, weights: Path | None, device: torch.device) -> None:
        self.has_failed = False
        self._weights = weights
        self._device = device
        self._sam: Sam | None = None
        self._tuned: tuple[Sam, Collection[str]] | None = None
        self._idle_work: dict[str, Iterator[None]] = {}
        self._ready: LRUCache[View, Embedding] = LRUCache(KEPT_VIEWS)
        self._awaited = deque[View]()
        self._now = deque[View](maxlen=WAITING_VIEWS)
        self._later = deque[View](maxlen=WAITING_VIEWS)
        self._changed = threading.Condition()
        self._is_closed = False
        self._is_loading_long = False
        self._thread = threading.Thread(target=self._run, name="sam", daemon=True)

    def want(self, view: View, *, later: bool = False) -> None:
        """Have a view encoded: the newest first, or with `later` in order once nothing else is wanted."""
        with self._changed:
            self._queue(self._later if later else self._now, view)

    def learn(self, slices: Sequence[Labelled], seed: int) -> None:
        """Tune a fresh copy of the decoder, whenever no view is wanted. The last one serves meanwhile."""
        self.when_idle("tuning", self._lessons(slices, seed))

    def when_idle(self, name: str, steps: Iterator[None]) -> None:
        """Take these steps whenever no view is wanted, in place of any that are left under the same name."""
        with self._changed:
            self._idle_work[name] = steps
            self._changed.notify_all()

    def finish(self) -> None:
        """Wait until nothing is left to do. Some view must have been wanted."""
        with self._changed:
            self._changed.wait_for(lambda: self.has_failed or self._is_closed or (self._sam and not self._has_work))

    def embedding(self, view: View, needed: Region) -> tuple[View, Embedding] | None:
        """Return this view's embedding, or a ready one that may stand for it. Otherwise wait. None without SAM."""
        with self._changed:
            self._queue(self._now, view)
            others = [each for each in self._ready if each.may_stand_for(view, needed)]
            if view not in self._ready and others:
                view = min(others, key=lambda each: (each.picture != view.picture, each.side))
            patience = 0 if self._is_loading_long else SECONDS_TO_LOAD
            self._is_loading_long = not self._changed.wait_for(lambda: self._sam or self.has_failed, patience)
            if self._sam and view not in self._ready:
                self._queue(self._awaited, view)
                self._changed.wait_for(lambda: view not in self._awaited or self._is_closed)
            return (view, self._ready[view]) if view in self._ready else None

    def decoder(self, class_id: str | None) -> Sam:
        """Return the tuned decoder if it has learnt this class, and else SAM's own."""
        assert self._sam
        if self._tuned is None:
            return self._sam
        tuned, learnt = self._tuned
        return tuned if class_id in learnt else self._sam

    def close(self) -> None:
        with self._changed:
            self._is_closed = True
            self._changed.notify_all()
        if self._sam:  # a download is not waited for
            self._thread.join()

    @property
    def _has_work(self) -> bool:
        return bool(self._awaited or self._now or self._later or self._idle_work)

    def _queue(self, waiting: deque[View], view: View) -> None:
        if view not in self._ready and view not in waiting and not self.has_failed:
            waiting.append(view)
            if self._thread.ident is None:
                self._thread.start()
            self._changed.notify_all()

    def _run(self) -> None:
        sam = None
        try:
            sam = Sam.load(self._weights, self._device)
        except UserError as error:
            logger.warning("%s Clicks use the study's own model. `nextslice weights --help` says what to do.", error)
        with self._changed:
            self._sam = sam
            self.has_failed = sam is None
            self._changed.notify_all()
        while sam and self._step():
            pass

    def _step(self) -> bool:
        """Do the most urgent piece of work. Returns False once it is closed."""
        with self._changed:
            self._changed.wait_for(lambda: self._is_closed or self._has_work)
            if self._is_closed:
                return False
            wanted = [*self._awaited, *reversed(self._now), *self._later]
            name, steps = min(self._idle_work.items(), default=("", None))
        is_done = True
        try:
            if wanted:
                self.encoded(wanted[0])
            elif steps:
                is_done = next(steps, True) is True
        except Exception:  # such as an image that has gone, or a full GPU; clicks then do without
            logger.exception("SAM failed")
        with self._changed:
            if wanted:
                for waiting in (self._awaited, self._now, self._later):
                    with suppress(ValueError):
                        waiting.remove(wanted[0])
            elif is_done and self._idle_work.get(name) is steps:
                del self._idle_work[name]
            self._changed.notify_all()
        return True

    def encoded(self, view: View) -> Embedding:
        """Return a view's embedding, which is made if need be. It is for the steps that this thread takes."""
        with self._changed:
            embedding = self._ready.get(view)
        embedding = embedding or self.decoder(None).encode(view.read())
        with self._changed:
            self._ready[view] = embedding
        return embedding

    def _lessons(self, slices: Sequence[Labelled], seed: int) -> Iterator[None]:
        examples = []
        for view, structures in slices:
            embedding = self.encoded(view)
            examples += [Example(embedding, inside) for inside in structures.values()]
            yield
        sam = self.decoder(None).with_own_decoder()
        yield from tune(sam, examples, np.random.default_rng(seed))
        self._tuned = sam, {key for _, structures in slices for key in structures}
        logger.info("SAM's decoder has learnt from %d labelled slices", len(slices))
