"""How other readings of DEAL's reconstructed formulas would choose, on the pool, after the round with CAMs.

    python benchmarks/deal_readings.py DATA/busi lesion --targets benign,malignant > deal-readings-busi.csv

For the annotator's score: how well it ranks the frames by how wrong their CAM is. For the pseudo labels' score:
how much better than their CAMs the predictions above its knee are. This explains results, and sets no default.
"""

import argparse
import io
import tempfile
from pathlib import Path

import numpy as np
import PIL.Image
from scipy import special, stats

from nextslice.benchmark.cases import lay_out, pair
from nextslice.benchmark.deal.evaluator import MAPS
from nextslice.benchmark.local_server import LocalServer
from nextslice.benchmark.splits import hold_out
from nextslice.deal.campus import above_knee
from nextslice.deal.recipe import TUNED_CAMS
from nextslice.images.masks.counting import dice


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("data", type=Path, help="a folder with images/, labels/ and classes.csv")
    parser.add_argument("target")
    parser.add_argument("--targets", help="the table's words for it")
    data, target = (arguments := parser.parse_args()).data, arguments.target
    pool = {case.name: case for case in hold_out(pair(data / "images", data / "labels", [target]))[0]}
    rows = []
    with tempfile.TemporaryDirectory() as name:
        conf = {"recipe": "deal", "labels": target, "classes": data / "classes.csv", "weak_labels": "always"}
        conf |= {"targets": arguments.targets or target}
        studies = lay_out(list(pool.values()), Path(name, "pool"))
        with LocalServer(studies, conf | {"threads": 1, "predict_ahead": False}, log=Path(name, "log")) as server:
            server.client.wait()
            for score in server.client.call("GET", "/scoring/cam-divergence").json()["scores"]:
                replies = [server.client.call("GET", f"/nextslice/maps/{k}?image={score['volume']}") for k in MAPS]
                cam, *p = (np.asarray(PIL.Image.open(io.BytesIO(reply.content))) / 255 for reply in replies)
                marked, cut = [each > 0.5 for each in p], [cam > threshold for threshold in TUNED_CAMS.thresholds]
                truth = pool[score["volume"]].truth()[:, :, 0].T
                rows.append(
                    [special.entr(p[1]).mean(), sum(1 - dice(marked[n], marked[n - 1]) for n in range(3))]
                    + [1 - dice(*both) for both in zip(marked, cut, strict=True)]
                    + [dice(cut[1], truth), dice(marked[1], truth), marked[1].any()]
                )
    table = np.array(rows, float)
    entropy, between, to_cam, (cam_dice, own_dice, is_marked) = table[:, 0], table[:, 1], table[:, 2:5], table[:, 5:].T
    models = {"Se * D": entropy * between, "Se + D": entropy + between, "D": between}
    to_cams = {"two smallest": np.sort(to_cam)[:, :2].sum(axis=1), "all three": to_cam.sum(axis=1)}

    print("Smd,Scd,joined by,rank correlation with the CAM's error,pseudo labels,their Dice,their CAMs' Dice")
    for first, model in models.items():
        for second, off in to_cams.items():
            model, off = model / model.max(), off / off.max()
            joins = {"product": (model * off, (1 - model) * off), "sum": (model + off, 1 - model + off)}
            for join, (ground_truth, pseudo) in joins.items():
                chosen = above_knee(pseudo, is_marked > 0)
                means = [f"{each[chosen].mean():.3f}" if chosen.size else "" for each in (own_dice, cam_dice)]
                rank = stats.spearmanr(ground_truth, 1 - cam_dice).statistic
                print(first, second, join, f"{rank:.2f}", len(chosen), *means, sep=",")


if __name__ == "__main__":
    main()
