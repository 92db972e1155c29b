from pathlib import Path


def test_secret_is_not_stored(stored):
    assert stored.secret.encode() not in Path("rlhf.db").read_bytes()
