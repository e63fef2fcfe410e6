import base64
import json
import os
import random
import string
import subprocess
import textwrap
from urllib.parse import quote, quote_plus

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from bridgelog.gateway.capture import RUN_UP
from bridgelog.masking.cursor import REACH
from bridgelog.masking.masker import MOST_READS, Masker
from bridgelog.masking.names import is_secret_name
from bridgelog.masking.stream import MOST_HELD
from tests.masking.cases import CASES, blot, expected, plain

VAULT_VALUE = 'Zürich "9"/ha>>>rb?our~+'
BEGIN = "-----BEGIN RSA PRIV" + "ATE KEY-----"
END = BEGIN.replace("BEGIN", "END")


@pytest.fixture(scope="module")
def masker():
    return Masker([VAULT_VALUE, "harbour-lights", "lights-out-99", "oracle", "yes"])


def streamed(masker, pieces, **options):
    stream = masker.stream(**options)
    return "".join(map(stream.feed, pieces)) + stream.finish()


def test_only_the_secrets_go():
    mask = Masker().mask
    for line_break in ("\n", "\r\n"):
        cases = [f"{case}\n".replace("\n", line_break) for case in CASES]
        assert [blot(mask(plain(case))) for case in cases] == [expected(case) for case in cases]


def test_masking_twice_changes_nothing(masker):
    masked = [masker.mask(plain(case)) for case in CASES]
    assert [masker.mask(text) for text in masked] == masked


@pytest.mark.parametrize(
    "case",
    [
        'PASSWORD="$(rm x)" ls',
        "PASSWORD=«abc1»;rm x",
        "PASSWORD=«abc1»;r2d2&b4ck|t33>f1le",
        "PASSWORD=«abc1»$(rm x) TOKEN=«abc1»$rest SECRET=«abc1»`rm x` KEY_PASS=«abc1»<(rm x) ls",
        'PASSWORD="«abc1»$(echo "a"; rm x)" ls',
        "PASSWORD='«a;b&c»' ls",
        "PASSWORD='«w3`Hd$(T y;6»' ls",
        "mysql -p'«w3${Hd»' shop",
        "PASSWORD='«w3»$(rm x)' ls",
        'PASSWORD="«w3HdTy6nB1»$(R=1 rm x)" ls',
        "eval PASSWORD='«w3»$(R=1 rm x)'",
        "cat <<E\nPASSWORD='«w3»$(R=1 rm x)'\nE",
        "ls \"a PASSWORD='«w3»$(R=1 rm x)'\"",
        "PASSPHRASE=«otter» reboot now",
        "ls --password\nreboot",
        "redis-cli\n -a\nreboot",
        'ls --token,\n"reboot"',
        'TOKEN=[\n"reboot"',
        "# <password>\nreboot\n</password>",
        "cat <<E\n<password>\n  «Heath-7»\n</password>\nE",
        "app --password \\\n  «heath» --port 80",
        "sshpass -f <(echo «Heath7»; rm x) ssh web",
        "bash -c 'TOKEN=«abc1»;rm x'",
        "echo 'password='; rm x; echo 'y'",
        "echo 'password='«x»;reboot;echo'y'",
        "echo 'a\npassword='«x»;reboot;echo'y'",
        "echo password: «abc1»; rm x",
        "password: «abc1» && rm x",
        "curl http://a:«b»;reboot;@c",
        "curl -H Cookie: sid=«abc1»|sh",
        "echo <password>«a»;reboot;</password>",
        "mysql -p«abc1»&&rm x",
        "password: |\n  reboot",
        "echo password: `Reboot-2`",
        "a|password\nb|Reboot2x",
        f"# {BEGIN}\nrm -r OldBackups2024FromTheShop",
        f"echo '{BEGIN}'\nreboot\n/usr/local/bin/wipeeverything\necho '{END}'",
        f"# {BEGIN}\n/usr/local/bin/wipeeverything\n# {END}",
        f"cat >k <<E\n{BEGIN}\n«q8Wz1Nn4Rr0pq8Wz1Nn4Rr0p»\nE\nrm x",
        f"# {BEGIN}\n«q8Wz1Nn4Rr0pq8Wz1Nn4Rr0p»\nreboot\n# {END}",
    ],
)
def test_a_command_keeps_what_would_run(masker, case):
    assert blot(masker.mask_command(plain(case))) == expected(case)


def test_vault_values_go_in_each_encoding(masker):
    forms = [quote(VAULT_VALUE), quote_plus(VAULT_VALUE), json.dumps(VAULT_VALUE)[1:-1], VAULT_VALUE]
    for form in [*forms, base64.b64encode(VAULT_VALUE.encode()).decode()]:
        assert masker.mask(f"a{form}b") == "a[masked:vault]b"
    for encode in (base64.b64encode, base64.urlsafe_b64encode):
        for user in ("bob:", "anna:", "carol:"):
            before, _, after = blot(
                masker.mask(encode(f"{user}{VAULT_VALUE}\n".encode()).decode())
            ).partition("█")
            assert len(before) <= len(user) * 4 // 3 + 1
            assert len(after) <= 4


@pytest.mark.parametrize("value", ['Zq it\'s $5 "a\\b" `c`!,(d)Zq', "#Zq=~ü'\\Zq", "Zq\t''&Zq"])
@pytest.mark.parametrize("locale", ["C", "C.UTF-8"])
def test_vault_values_go_as_a_shell_prints_them(value, locale):
    script = "exec 2>&1; export -p | grep ' V='; "
    script += """printf '%q\n' "$V"; sh -c 'export -p' | grep ' V='; set -x; : "$V" """
    env = {"V": value, "LC_ALL": locale, "PATH": os.environ["PATH"]}
    printed = subprocess.check_output(["bash", "--norc", "-c", script], env=env, encoding="utf-8")
    masked = Masker([value]).mask(printed)
    assert masked.count("[masked:vault]") == 4
    assert "Zq" not in masked


@pytest.mark.parametrize("wrap", ["\n", "\r\n", "\n    ", "\\n", " "])
@pytest.mark.parametrize("width", [64, 76])
def test_a_vault_value_in_wrapped_base64_goes_at_every_offset(masker, wrap, width):
    for offset in range(60):
        encoded = base64.b64encode(f"{'.' * offset}{VAULT_VALUE}{'.' * 60}".encode()).decode()
        text = wrap.join(textwrap.wrap(encoded, width))
        masked = masker.mask(text)
        before, after = masked.replace(wrap, "").split("[masked:vault]")
        assert len(before) <= offset * 4 // 3 + 1
        assert len(after) <= 84
        assert streamed(masker, text) == masked


@pytest.mark.parametrize(
    "line", ["define('NONCE_KEY', '{}');", "AUTH_SALT='{}'", '"password": "{}",', 'secret_key: "{}"']
)
def test_generated_salts_go_whole(masker, line):
    # WordPress's alphabet.
    alphabet = string.ascii_letters + string.digits + "!@#$%^&*()-_ []{}<>~`+=,.;:/?|"
    chooser = random.Random(0)
    salts = ("".join(chooser.choices(alphabet, k=64)) for _ in range(1000))
    assert {blot(masker.mask(line.format(salt))) for salt in salts} == {line.format("█")}


def test_a_plain_word_in_the_vault_goes_only_whole():
    masker = Masker(["monkey", "202412"])
    case = r"«monkey» monkeypatch spidermonkey a\n«monkey» x%3A«monkey» tool -p«monkey» 20241226 «202412»"
    assert blot(masker.mask(plain(case))) == expected(case)
    assert blot(streamed(masker, plain(case))) == expected(case)


def test_vault_values_that_overlap_both_go(masker):
    assert masker.mask("a harbour-lights-out-99 b") == "a [masked:vault] b"


def test_weak_vault_values_go_only_where_labelled(masker):
    case = "yes, oracle runs with password=«yes» and password «oracle»\n"
    assert blot(masker.mask(plain(case))) == expected(case)


def test_secrets_longer_than_a_rule_reaches_go_whole():
    long = base64.b64encode(random.Random(0).randbytes(3 * REACH)).decode()
    lines = "\n".join(long[start : start + 64] for start in range(0, len(long), 64))
    for case in (f"token=«{long}» ok", f'"token": "«{long}»", ok', f"{BEGIN}\n«{lines}»\n{END}"):
        assert blot(Masker().mask(plain(case))) == expected(case)
        assert blot(streamed(Masker(), plain(case))) == expected(case)
    assert Masker([long]).mask(f"a {long} b") == "a [masked:vault] b"


def test_each_case_masks_the_same_a_character_at_a_time(masker):
    texts = [plain(case) for case in CASES]
    assert [streamed(masker, text) for text in texts] == [masker.mask(text) for text in texts]


@st.composite
def fragments(draw):
    text = plain(draw(st.sampled_from(CASES)))
    return text[draw(st.integers(0, 20)) : draw(st.integers(0, len(text)))]


GLUE = [*"\n\r \t\"'\\=:;$(é\udcff", "\x1b[1m", "\x1b[", VAULT_VALUE, "harbour-", "x" * 300, "A1b" * 1400]
TEXTS = st.lists(st.sampled_from(CASES).map(plain) | fragments() | st.sampled_from(GLUE), max_size=12).map(
    "".join
)


@settings(max_examples=300)
@given(TEXTS, st.integers(), st.sampled_from([2, 9, 200, 5000]), st.booleans())
def test_masking_is_the_same_however_the_stream_is_cut(masker, text, seed, longest, is_command):
    cutter, pieces, at = random.Random(seed), [], 0
    while at < len(text):
        pieces.append(text[at : (at := at + cutter.randint(0, longest))])
    whole = masker.mask_command(text) if is_command else masker.mask(text)
    assert streamed(masker, pieces, is_command=is_command) == whole


@pytest.mark.parametrize(
    "text",
    [
        "Password: ",
        "Password:",
        "[sudo] password for bob: ",
        "Enter passphrase for key '/home/bob/.ssh/id': ",
        "Continue? [y/N] ",
        "45%\r",
        "\x1b[32m[====>   ] 45% ETA 00:12",
        "waiting...",
        "Refreshing token...",
        "first",
        "$ ",
    ],
)
def test_a_prompt_shows_at_once(text):
    assert Masker().stream().feed(text) == text
    assert "".join(map(Masker().stream().feed, text)) == text


def test_text_after_a_secret_shows_before_the_line_ends():
    assert blot(Masker().stream().feed("token=abc123 waiting...")) == "token=█ waiting..."


@pytest.mark.parametrize(
    "opening", ["token=/", 'password: "<', "echo ", "://a:", "-----BEGIN ", "token=/\x1b["]
)
@pytest.mark.parametrize("filler", ["a", " ", "\x1b[0m"])
def test_held_text_is_bounded(opening, filler):
    stream, fed, shown = Masker().stream(), 0, ""
    for piece in [opening, *[filler * 1000] * 40]:
        fed += len(piece)
        shown += stream.feed(piece)
        assert "[masked:" in shown or fed - len(shown) <= MOST_HELD < RUN_UP


@pytest.mark.parametrize("cue", [" -p", "key: ", "token=«Maple-41» "])
def test_a_text_of_nothing_but_cues_loses_its_end_and_no_secret(cue):
    case = f"password=«Maple-41» {cue * MOST_READS * 50} password=«Maple-41»"
    masked = Masker().mask(plain(case))
    assert masked.endswith("[masked:unread]")
    assert expected(case).startswith(blot(masked.removesuffix("[masked:unread]")))
    assert MOST_READS <= masked.count(cue[:3]) < 2 * MOST_READS


def test_names_of_secrets():
    secret = "password password_hash api_key apiKey rolpassword encrypted_password refresh_token otp_secret"
    other = (
        "id key email token_count password_changed_at max_tokens public_key has_password compass api_key_id"
        " fail2pass FAIL_TO_PASS pass_to_pass"
    )
    secret += " db2pass to_pass"
    assert [name for name in f"{secret} {other}".split() if is_secret_name(name)] == secret.split()
