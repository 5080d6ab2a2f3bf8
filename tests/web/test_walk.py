"""A short random walk. `python -m tests.web.walk` takes long ones."""

from tests.web.walk.walking import Walk


def test_two_people_store_only_what_they_saw_and_lose_nothing(browser, tmp_path):
    walk = Walk(browser, tmp_path, seed=0)
    walk.run(steps=60)
    assert walk.counts["answer"]
