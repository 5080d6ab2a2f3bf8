"""The loop from end to end, each test on a server of its own."""

import signal
import subprocess

import numpy as np
import psutil

from nextslice.benchmark.annotator import SimulatedAnnotator
from nextslice.benchmark.cases import lay_out, pair
from nextslice.benchmark.evaluation import Evaluator
from nextslice.benchmark.splits import hold_out
from tests.helpers import eventually


def test_picks_follow_their_scoring_methods_scores(new_server):
    with new_server(candidates=10, audit_every=0) as server:
        client = server.client
        assert server.http.post("/train/segmentation").status_code == 409
        assert server.http.post("/scoring/entropy").status_code == 409

        def batch(strategy):
            """The round's scores by slice, and the next batch, whose answers start the next round by themselves."""
            reply = client.call("POST", f"/scoring/{strategy}?run_sync=true").json()
            samples = [client.next_sample(strategy) for _ in range(4)]
            assert {(sample.strategy_used, sample.round) for sample in samples} == {(strategy, reply["round"])}
            for sample in samples:
                server.answer(sample)
            assert client.wait().round == reply["round"] + 1
            picks = [(sample.volume, sample.slices[0]) for sample in samples]
            record = client.call("GET", f"/nextslice/rounds/{reply['round']}").json()
            assert [(p["volume"], p["slice"]) for p in record["picks"] if p["strategy"] == strategy][:4] == picks
            assert record["timings"].keys() >= {"train", "forward", "umap"}
            assert record["scores"][0].keys() >= {"entropy", "embedding"}
            return {(row["volume"], row["slice"]): row for row in reply["scores"]}, picks

        for _ in range(4):
            assert not client.status().busy
            server.answer(client.next_sample("entropy-umap"))
        assert client.wait().round == 1

        scores, picks = batch("entropy")
        assert picks == sorted(scores, key=lambda key: -scores[key]["entropy"])[:4]

        scores, picks = batch("entropy-umap")
        candidates = sorted(scores, key=lambda key: -scores[key]["entropy"])[:10]
        assert set(picks) <= set(candidates)
        assert {scores[key]["cluster"] for key in picks} == {scores[key]["cluster"] for key in candidates}

        scores, picks = batch("umap")
        assert len({scores[pick]["cluster"] for pick in picks}) == 4
        for pick in picks:
            members = [key for key in scores if scores[key]["cluster"] == scores[pick]["cluster"]]
            points = np.array([scores[key]["embedding"] for key in members])
            assert members[np.linalg.norm(points - points.mean(axis=0), axis=1).argmin()] == pick

        while "id" in (reply := server.http.post("/activelearning/random", json={"request_size": 30}).json()):
            pass
        assert reply["all_handed_out"]
        for number in range(1, 7):
            server.put(f"phantom_0{number}", *server.truth(f"phantom_0{number}"), slices="all").raise_for_status()
        assert server.http.post("/activelearning/default").json() == {}
        assert client.wait().confirmed_slices == client.status().total_slices


def test_kill_9_of_worker_or_server_loses_nothing_and_leaves_no_orphan(new_server):
    server = new_server(strategy="entropy", auto_train=False)
    with server:
        answered, still_open = server.client.next_sample(), server.client.next_sample()
        server.answer(answered)
        label = server.final(answered.volume)
        second = subprocess.run(server.command(), capture_output=True, text=True, timeout=120, check=False)
        assert second.returncode == 2
        assert "Another server" in second.stderr
        assert "Traceback" not in second.stderr

        server.client.call("POST", "/train/", json={"steps": 300})
        eventually(lambda: server.client.status().activity.startswith("Training"))
        [first_worker] = psutil.Process(server.process.pid).children()
        first_worker.kill()
        assert server.client.wait().round == 1

        server.client.call("POST", "/train/", json={"steps": 10**7})
        eventually(lambda: server.client.status().activity.startswith("Training"))
        [worker] = psutil.Process(server.process.pid).children()
        server.process.send_signal(signal.SIGKILL)
        eventually(lambda: not worker.is_running() or worker.status() == psutil.STATUS_ZOMBIE, seconds=30)
    with server:
        assert np.array_equal(server.final(answered.volume), label)
        sample = server.client.next_sample()
        assert (sample.round, sample.strategy_used) == (1, "entropy")
        server.answer(still_open)
        assert server.client.status().confirmed_slices == 2


def test_the_model_gets_good_on_real_mri(data, new_server, tmp_path):
    folder, classes = data / "msd_hippocampus", ("anterior", "posterior")
    pool, held_out = hold_out(pair(folder / "images", folder / "labels", classes))
    conf = {"labels": ",".join(classes), "batch_size": 16, "steps": 150, "width": 16}
    with new_server(lay_out(pool[:20], tmp_path / "pool"), **conf) as server:
        annotator = SimulatedAnnotator(server.client, pool)
        for _ in range(32):
            annotator.label_next("entropy-umap")
            status = server.client.wait()
        assert (status.round, status.confirmed_slices, status.draft_slices) == (2, 32, 0)
        assert Evaluator(server.client, held_out[:10], tmp_path / "test").dice() > 0.7
