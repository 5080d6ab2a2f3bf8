from benchmarks.crash import crash


def test_eight_clients_lose_nothing_while_server_and_worker_are_killed(tmp_path):
    """It asserts for itself what it promises; this holds that it had something to check."""
    summary = crash(tmp_path, ["worker", "server", "server"])
    assert summary["acknowledged"] >= 24
    assert summary["repeated"] > 32
    assert summary["calls_cut_off"] > 0
