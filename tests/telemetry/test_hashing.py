"""Hashes are stored in the ledger, so the JSON that they cover must never change."""

import hashlib

import msgspec
import pytest

from bridgelog.telemetry.ingest.hashing import Hasher

KEY = b"k" * 32


@pytest.mark.parametrize(
    ("received", "hashed"),
    [
        (
            '{"z": 1, "é": [true, null], "a": {"b": "1e16\\u001f"}}',
            '{"a":{"b":"1e16\\u001f"},"z":1,"é":[true,null]}',
        ),
        ("[1e15, 1e16, -1.5e300, 1e-5, 1e-7]", "[1000000000000000.0,1e+16,-1.5e+300,0.00001,1e-7]"),
        (
            '{"n": [18446744073709551615, 18446744073709551616]}',
            '{"n":[18446744073709551615,1.8446744073709552e+19]}',
        ),
    ],
)
def test_the_hashed_text_is_stable(received, hashed):
    expected = hashlib.blake2b(hashed.encode(), key=KEY, digest_size=8).hexdigest()
    assert Hasher(KEY)(msgspec.json.decode(received)) == expected


def test_nan_and_infinity_are_hashed_as_null():
    assert Hasher(KEY)([float("nan"), float("inf")]) == Hasher(KEY)([None, None])
