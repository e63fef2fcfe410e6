"""Diffs are true, and a masked one shows no secret, wherever its hunks begin."""

import subprocess

from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric import rsa
from hypothesis import given, settings
from hypothesis import strategies as st

from bridgelog.connectors.changes import DIFF_CHARACTERS, ChangeEffect, TextChange
from bridgelog.gateway.effects import EffectViews
from bridgelog.masking.masker import Masker

TEXTS = st.lists(st.sampled_from(["a\n", "b\n", "c\r\n", "\n", "-- d\n", "é\x0c", "f"]), max_size=25).map(
    "".join
)


def views(*changes):
    return EffectViews(ChangeEffect("Edits", diff=changes), Masker())


@settings(max_examples=40)
@given(TEXTS, TEXTS)
def test_git_applies_the_diff(tmp_path_factory, before, after):
    (path := tmp_path_factory.mktemp("diff") / "file").write_bytes(before.encode())
    if diff := views(TextChange("file", before, after)).masked().get("diff"):
        subprocess.run(
            ["git", "apply", "-p0", "--whitespace=nowarn"], input=diff.encode(), cwd=path.parent, check=True
        )
    assert path.read_bytes() == after.encode()


def test_a_hunk_inside_a_private_key_is_masked():
    pem = rsa.generate_private_key(65537, 2048).private_bytes(
        serialization.Encoding.PEM, serialization.PrivateFormat.PKCS8, serialization.NoEncryption()
    )
    key = pem.decode().splitlines(keepends=True)
    before, after = "".join([*key, "port = 1\n"]), "".join([*key[:10], *key[11:], "port = 2\n"])
    diff = views(TextChange("bundle", before, after)).masked()["diff"]
    assert not any(line[:16] in diff for line in key[1:-1])
    assert diff.endswith("-port = 1\n+port = 2\n")


def test_a_changed_secret_shows_as_a_change():
    diff = views(TextChange("conf", "password=Plum-8841\n", "password=Fig-77312\n")).masked()["diff"]
    assert diff.endswith("-password=[masked:password]\n+password=[masked:password]\n")


def test_only_the_human_sees_a_credential_files_lines():
    both = views(TextChange("pin", None, "4471\n", secret=True))
    assert both.for_human()["diff"] == "--- /dev/null\n+++ pin\n@@ -0,0 +1,1 @@\n+4471\n"
    assert "4471" not in both.masked()["diff"]


def test_what_is_left_out_is_said():
    before = "".join(f"line {number}\n" for number in range(30_000))
    assert "\\ Left out" in views(TextChange("log", before, before.replace("0\n", "!\n"))).masked()["diff"]
    assert "Too large" in views(TextChange("log", "", "x" * (DIFF_CHARACTERS + 1))).for_human()["diff"]
