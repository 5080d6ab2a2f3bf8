import pytest

from tests import needs


class Unreachable:
    repository = "a/b"

    def fetch(self):
        raise OSError("no answer")


@pytest.mark.parametrize(("ci", "outcome"), [("true", pytest.fail.Exception), ("", pytest.skip.Exception)])
@pytest.mark.parametrize(
    ("need", "part"),
    [(needs.program, "no-such-program"), (needs.module, "no_such_module"), (needs.weights, Unreachable())],
)
def test_a_missing_part_fails_in_ci_and_skips_elsewhere(need, part, ci, outcome, monkeypatch):
    monkeypatch.setenv("CI", ci)
    with pytest.raises((pytest.fail.Exception, pytest.skip.Exception)) as ended:
        need(part)
    assert ended.type is outcome
