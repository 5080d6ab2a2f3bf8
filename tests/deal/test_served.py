"""From a table of classes to a segmenter, in the real server, and in the benchmark."""

import subprocess
import sys

import numpy as np
import pandas as pd
import PIL.Image
import pytest

from nextslice.cli import main
from nextslice.images.masks.counting import dice
from nextslice.methods import parse_settings
from nextslice.model.inference.model import Model
from nextslice.model.networks.devices import CPU
from tests import needs
from tests.deal.frames import frame, write_frames
from tests.helpers import eventually
from tests.maintenance.states import assert_accounted_for
from tests.servers import Server, preview

SMALL = {"max_size": 32, "steps": 40, "classifier_steps": 60}


def test_a_table_gives_a_segmenter_and_only_bleeding_frames_are_asked_for(tmp_path):
    write_frames(tmp_path, 48)
    with (tmp_path / "classes.csv").open("a") as table:
        table.write("\nmissing.png,normal")
    conf = {"recipe": "deal", "labels": "bleeding", "classes": tmp_path / "classes.csv", "imagenet_weights": tmp_path}
    with Server(tmp_path, conf | SMALL | {"pseudo_labels": True, "batch_size": 30, "threads": 1}, fork=True) as server:
        client, stages = server.client, set()

        # Stopped once the classifier is done, the round goes on from there.
        eventually(lambda: stages.add(client.status().activity.partition(":")[0]) or "Training" in stages, 600)
        client.call("DELETE", "/train/")
        [classifier] = tmp_path.glob("state/deal/*/classifier.safetensors")
        trained = classifier.stat().st_mtime_ns
        client.call("POST", "/train/")
        eventually(lambda: client.status().round == 2, 600)
        status = client.wait()
        assert "Training the classifier" in stages
        assert classifier.stat().st_mtime_ns == trained
        assert (status.confirmed_slices, status.skipped[0].file) == (0, "classes.csv, row 50")

        pixels, blot = frame(99, bleeds=True)
        PIL.Image.fromarray(pixels).save(unseen := tmp_path / "unseen.png")
        assert min(dice(client.infer(unseen, model)[:, :, 0].T, blot) for model in ("segmentation", "cam")) > 0.6

        PIL.Image.fromarray(frame(99, bleeds=False)[0]).save(unseen)
        assert not client.infer(unseen).any()
        assert Model.load(tmp_path / "state/rounds/0002/model.safetensors", CPU).extras.keys() == {"gate"}

        # The table outranks the model.
        assert client.infer("f46").any()
        (table := tmp_path / "classes.csv").write_text(
            (rows := table.read_text()).replace("f46.png,bleeding", "f46.png,normal")
        )
        eventually(lambda: not client.infer("f46").any())
        table.write_text(rows)
        eventually(lambda: client.infer("f46").any())
        normal = {
            client.call("GET", "/nextslice/api/sample", params={"image": f"f{n:02d}"}).json()["key"]
            for n in range(1, 48, 2)
        }
        assert set((tmp_path / "state/rounds/0002/empty.txt").read_text().split()) == normal

        assert len(set((tmp_path / "state/rounds/0002/positive.txt").read_text().split()) - normal) == 24

        # Pseudo labels are nobody's: they are not confirmed, served as labels or exported.
        scores = client.call("POST", "/scoring/cam-divergence?run_sync=true").json()["scores"]
        pseudo = [row["volume"] for row in scores if row["pseudo_label"]]
        assert len(pseudo) == client.call("GET", "/nextslice/rounds/2").json()["weak_labels"]["pseudo_labels"] > 0
        overview = client.call("GET", "/nextslice/api/overview").json()
        assert [card["volume"] for card in overview["pseudo_labels"]["first"]] == pseudo
        kinds = [each["kind"] for each in overview["overlays"]]
        assert kinds == ["cam", "coarse", "standard", "fine"]
        card = overview["queue"]["first"][0]
        plain, *maps = (preview(server, card, kind).astype(int) for kind in ["image", *kinds])
        blot = np.asarray(PIL.Image.fromarray(frame(int(card["volume"][1:]), bleeds=True)[1]).resize(plain.shape[:2]))
        for glow in (np.abs(picture - plain).sum(axis=2) for picture in maps):
            assert glow[blot > 0].mean() > 2 * glow[blot == 0].mean()
        assert server.http.get("/datastore/label", params={"label": pseudo[0]}).status_code == 404
        with pytest.raises(SystemExit, match="no confirmed slice"):
            main(["export", str(server.studies), "--state-dir", str(tmp_path / "state"), "--out", str(tmp_path / "o")])

        app = needs.module("tests.viewers.slicer_app").Slicer(client.url, tmp_path)
        sample = app.next_sample()
        assert not app.errors
        assert "path" not in sample
        assert (sample["strategy_used"], sample["volume"]) == ("deal", max(scores, key=lambda r: r["campus"])["volume"])
        assert app.segment("bleeding").any()
        app.paint("bleeding", (truth := frame(int(sample["volume"][1:]), bleeds=True)[1].T[:, :, None]))
        app.widget.onSaveLabel()
        assert not app.errors
        assert np.array_equal(server.final(sample["volume"]), truth)

        names = [name for name in parse_settings(conf).strategies if name in ("entropy", "badge", "cam-dice", "ggs")]
        names += ["vaal", "core-gcn", "uncertain-gcn", "coreset-features"]
        asked = [client.next_sample(name) for name in names]
        client.wait()
        asked += (second := [client.next_sample(name) for name in names])
        assert [sample.strategy_used for sample in second] == names
        asked += iter(client.next_sample, None)
        assert sorted([sample["volume"], *(each.volume for each in asked)]) == [f"f{n:02d}" for n in range(0, 48, 2)]

        # The model that learnt from CAMs is checked on the first masks.
        for name in sorted(each.volume for each in asked)[:12]:
            mask = frame(int(name[1:]), bleeds=True)[1].astype(np.uint8)
            PIL.Image.fromarray(mask).save(path := tmp_path / "mask.png")
            assert server.put(name, path.read_bytes(), name=path.name, slices=[0]).status_code == 200
        client.call("POST", "/train/?run_sync=true", json={"score": False})
        advice = client.wait().advice
        assert advice.classes[0].checked == 13
        assert 0 < advice.low < advice.estimated_dice < advice.high
    assert_accounted_for(tmp_path / "state")


def test_the_benchmark_gives_masks_only_the_masks_that_were_served_and_replays_alike(tmp_path):
    write_frames(tmp_path, 40)
    words = ["--images", "images", "--labels", "labels", "--class-table", "classes.csv", "--classes", "bleeding"]
    words += ["--recipe", "deal", "--seeds", "1", "--rounds", "1", "--no-ceiling", "--jobs", "1"]
    words += [w for key, value in (SMALL | {"imagenet_weights": tmp_path}).items() for w in ("--conf", key, str(value))]
    command = [sys.executable, "-m", "nextslice", "benchmark", *words]
    replayed = ["--out", "out", "--strategies", "deal,served,masks-only,default-recipe", "--replay"]
    for own in (replayed, ["--out", "served", "--strategies", "deal"]):
        subprocess.run([*command, *own], cwd=tmp_path, check=True, timeout=1200)
    for name in ("results.csv", "picks.csv", "start.csv"):
        header, *rows = (tmp_path / "out" / name).read_text().splitlines()
        over_http = (tmp_path / "served" / name).read_text().splitlines()
        assert over_http == [header, *(row for row in rows if row.startswith("deal,"))]

    picks = pd.read_csv(tmp_path / "out/picks.csv").groupby("strategy")["case"].agg(list)
    assert picks["masks-only"] == picks["served"]
    assert len(picks["deal"]) == len(picks["default-recipe"]) == 2
    start = pd.read_csv(tmp_path / "out/start.csv").iloc[0]
    assert start["cam"] > start["whole_field"] + 0.2
    main(["report", str(tmp_path / "out")])
    page = (tmp_path / "out/report.html").read_text()
    assert "never worse than the same masks alone" in page
    assert "never worse than the default recipe" in page
    assert 'id="frames"' in page
