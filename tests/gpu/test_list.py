"""How `benchmarks/gpu_list.py` stops and goes on, with steps that only sleep and write."""

import sys
import time
from pathlib import Path

import pytest
from gpu_work.call import Call
from gpu_work.journal import Journal
from gpu_work.plan import Plan
from gpu_work.steps import Benchmark, Group, Making, Step, Training

from nextslice.benchmark.registry import read_protocol
from nextslice.dataset.settings import Settings
from nextslice.model.training.recipes import recipe_for
from nextslice.rounds.setup import configured_recipe

pytestmark = pytest.mark.skipif(sys.platform == "win32", reason="the list ends its steps by process group")
QUICK, ENDLESS = ["-S", "-c", ""], ["-S", "-c", "import time; time.sleep(60)"]


def call(folder, *steps, seconds=1.0, retry=False):
    journal = Journal(folder / "progress.json", "cpu")
    journal.reopen(steps, retry=retry)
    Call(journal, folder, time.monotonic() + seconds).work_through([Group(steps)])
    return [journal.of(step.name).state for step in steps]


def test_a_step_is_too_long_only_after_a_whole_call_and_then_makes_way(tmp_path):
    steps = Step("a", QUICK), Step("b", ENDLESS), Step("c", QUICK)
    assert call(tmp_path, *steps) == ["done", "left", "left"]
    assert call(tmp_path, *steps, seconds=0.3) == ["done", "too long", "left"]
    assert call(tmp_path, *steps, seconds=20) == ["done", "too long", "done"]


def test_a_step_goes_on_for_as_long_as_it_gets_further(tmp_path):
    step = Training("a", ENDLESS, clock=tmp_path / "clock")
    for progress, state in (("1", "left"), ("2", "left"), ("2", "too long")):
        step.clock.write_text(progress)
        assert call(tmp_path, step, seconds=0.3) == [state]


def test_a_failure_and_half_a_file_of_weights_hold_up_nothing_else(tmp_path):
    (weights := tmp_path / "model.safetensors").write_bytes(b"cut off")
    others = Step("b", QUICK, [weights]), Step("c", QUICK)
    assert call(tmp_path, Step("a", ["-S", "-c", "1 / 0"]), *others, seconds=20) == ["failed", "left", "done"]
    assert call(tmp_path, Step("a", QUICK), seconds=20) == ["failed"]
    assert call(tmp_path, Step("a", QUICK), seconds=20, retry=True) == ["done"]


def test_an_input_that_was_lost_with_its_host_is_made_again(tmp_path):
    file = tmp_path / "input"
    making = Making("a", ["-S", "-c", f"open({str(file)!r}, 'w')"], product=file)
    call(tmp_path, making, seconds=20)
    file.unlink()
    assert call(tmp_path, making, Step("b", QUICK, [file]), seconds=20) == ["done", "done"]


def protocol_of(step):
    study, _, *words = map(str, step.arguments[3:])
    options = {"conf": {}}
    while words:
        key = words.pop(0).removeprefix("--").replace("-", "_")
        if key == "conf":
            options["conf"] |= {words.pop(0): words.pop(0)}
        else:
            options |= {"ceiling": key == "ceiling"} if key.endswith("ceiling") else {key: words.pop(0)}
    return read_protocol(Path(study), {key: value for key, value in options.items() if key not in ("out", "jobs")})


def test_the_full_lists_benchmarks_have_valid_settings(tmp_path):
    groups = Plan(tmp_path, tmp_path, tmp_path, tmp_path, "cuda", jobs=8, is_tiny=False).groups()
    found = {step.name: protocol_of(step) for group in groups for step in group.steps if isinstance(step, Benchmark)}
    to_48 = [each for name, each in found.items() if name[0] in "23"]
    assert [each.batch_size * (1 + each.rounds) for each in to_48] == [48] * 24


@pytest.mark.parametrize(("conf", "encoder"), [({}, "atto"), ({"encoder": "tiny"}, "tiny")])
def test_the_encoder_changes_only_the_pretrained_network(conf, encoder):
    default = recipe_for("default", gpu=True)
    recipe = configured_recipe(default, Settings.parse(conf), None)
    assert (recipe.architecture, recipe.pretrained.architecture.encoder) == (default.architecture, encoder)
