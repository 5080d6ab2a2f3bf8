"""A DEAL study as 0.2.0 left it: generated frames, a state with one mask, and what that release showed of a frame."""

import io
import shutil
from pathlib import Path

import numpy as np
import PIL.Image

from tests.deal.frames import frame, write_frames
from tests.servers import Server


def test_a_study_of_0_2_0_shows_what_it_did_and_goes_on(tmp_path):
    write_frames(tmp_path, 24)
    shutil.unpack_archive(Path(__file__).with_name("released") / "0.2.0.zip", tmp_path)
    seen = np.load(tmp_path / "seen.npz")
    conf = {"recipe": "deal", "labels": "bleeding", "classes": tmp_path / "classes.csv", "imagenet_weights": tmp_path}
    quick = {"max_size": 32, "steps": 2, "classifier_steps": 2, "auto_train": False, "threads": 1}
    with Server(tmp_path, conf | quick, fork=True) as server:
        client = server.client
        assert (client.wait().round, client.status().error) == (1, None)
        for model in ("segmentation", "cam"):
            assert seen[model].any()
            assert np.mean(client.infer("f00", model) != seen[model]) < 0.01
        for kind in ("cam", "coarse", "standard", "fine"):
            picture = PIL.Image.open(io.BytesIO(client.call("GET", f"/nextslice/maps/{kind}?image=f00").content))
            assert np.corrcoef(np.ravel(picture), seen[f"map_{kind}"].ravel())[0, 1] > 0.98, kind

        client.call("POST", "/train/?run_sync=true", json={"score": False})
        assert (client.wait().round, client.status().confirmed_slices) == (2, 1)
        assert np.array_equal(server.final("f02")[:, :, 0].T, frame(2, bleeds=True)[1])
