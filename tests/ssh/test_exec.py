import hashlib

import pytest

from tests.ssh.helpers import StallingWire, running, save, trust
from tests.support.sshd import Sshd

AWKWARD = "a 'b' \"c\" $d `e` \\n \\\\ %s !! é€ \t # f\r\n\n\\"


def test_streams_stay_apart_and_the_exit_code_is_kept(run):
    reply = run("printf out; printf err >&2; exit 3")
    assert (reply["status"], reply["exit_code"], reply["stdout"], reply["stderr"]) == (
        "error",
        3,
        "out",
        "err",
    )


def test_lines_and_comments_reach_the_shell(run):
    assert run("echo a\n# note\necho b $LINENO")["stdout"] in ("a\nb 3\n", "a\nb 2\n")
    assert run("# only a comment")["status"] == "ok"


@pytest.mark.parametrize("repeats", [1, 8000])
def test_a_command_of_any_length_arrives_exactly_and_leaves_stdin_alone(run, repeats):
    text = AWKWARD * repeats + "\n"
    reply = run(f"openssl sha256 -r <<'END'\n{text}END\ncat", stdin=AWKWARD)
    assert reply["stdout"] == f"{hashlib.sha256(text.encode()).hexdigest()} *stdin\n{AWKWARD}"


def test_a_syntax_error_quotes_only_the_command(run):
    reply = run("echo (")
    assert reply["status"] == "error"
    assert reply["stderr"]
    assert "bridgelog" not in reply["stderr"].lower()


def test_nothing_waits_on_a_pager_or_stdin(run, tmp_path):
    history = "commit refs/heads/main\ncommitter a <a@example.com> 1 +0000\ndata 4\nnote\n" * 300
    command = "git init -qb main && git fast-import --quiet && git -c core.pager='sleep 99' -p log --oneline"
    assert run(command, cwd=str(tmp_path), stdin=history)["stdout"].count("note\n") == 300
    assert run("read x; echo end")["stdout"] == "end\n"


def test_large_stdin_arrives_whole_or_may_be_ignored(run):
    assert run("wc -c", stdin="x" * 3_000_000)["stdout"].strip() == "3000000"
    assert run("true", stdin="x" * 3_000_000)["status"] == "ok"


def test_characters_survive_packet_edges(run):
    reply = run("printf '\\342\\202'; sleep 0.1; printf '\\254'; yes € | head -n 49999 | tr -d '\\n'")
    assert reply["stdout"].startswith("€€")
    assert reply["stdout"].endswith("€€")
    assert "\ufffd" not in reply["stdout"]


def test_a_connection_has_its_own_encoding(run, site, sshd):
    save(site, "chinese", sshd, encoding="gbk")
    assert (
        run("printf '\\326\\320\\316\\304'; printf 文 | wc -c | tr -d ' '", "chinese")["stdout"] == "中文2\n"
    )
    assert run("echo 🙂", "chinese")["status"] == "rejected"


def test_huge_output_keeps_its_start_and_end(run):
    reply = run("echo w >&2; seq 1 3000000 | cat")
    assert (reply["exit_code"], reply["stderr"]) == (0, "w\n")
    assert reply["stdout"].startswith("1\n2\n")
    assert reply["stdout"].endswith("\n3000000\n")
    assert reply["omitted"] > 20_000_000


def test_death_by_signal_is_an_error(run):
    reply = run("kill -9 $$")
    assert (reply["status"], reply["signal"]) == ("error", "KILL")


def test_cwd_is_a_path_and_never_code(run, sshd):
    folder = sshd.home / "it's $(a) b"
    folder.mkdir()
    assert run("pwd", cwd=str(folder))["stdout"] == f"{folder}\n"
    assert run("pwd", cwd=f"~/{folder.name}")["stdout"] == f"{folder}\n"
    assert run("pwd", cwd="~")["stdout"] == f"{sshd.home}\n"


@pytest.mark.parametrize("cwd", ["/no/such", "~/no-such", "~no-such-user", "-"])
def test_a_bad_cwd_runs_nothing(run, cwd):
    reply = run("echo a || echo b\necho c", cwd=cwd)
    assert (reply["status"], reply["stdout"]) == ("error", "")
    assert "cwd cannot be entered" in reply["stderr"]


def test_a_nul_is_rejected(run):
    assert run("echo a\0b")["status"] == "rejected"


def test_a_background_child_does_not_hold_the_call(run):
    reply = run("sleep 61.1 & echo started")
    (child,) = running("sleep", "61.1")
    child.kill()
    assert (reply["status"], reply["stdout"]) == ("ok", "started\n")
    assert "nohup" in reply["note"]


def test_output_that_the_exit_status_overtakes_on_a_slow_link_is_kept(run, site, sshd):
    with StallingWire(sshd.port, {50_000: 0.5, 1_400_000: 2.2}) as wire:
        save(site, "far", sshd, target=sshd.target.replace(f":{sshd.port}", f":{wire.port}"))
        trust(site, sshd, wire.port)
        reply = run("seq 270000", connection="far")
    assert reply["stdout"].endswith("\n270000\n")
    assert "note" not in reply


def test_what_a_start_up_file_prints_is_kept(run, site):
    with Sshd('ForceCommand printf hello; eval "$SSH_ORIGINAL_COMMAND"') as server:
        save(site, "chatty", server)
        assert run("echo ' there'", "chatty")["stdout"] == "hello there\n"


def test_a_server_without_a_shell_gets_the_bare_command(run, site):
    with Sshd('ForceCommand echo "got $SSH_ORIGINAL_COMMAND"') as server:
        save(site, "router", server)
        assert run("show version", "router")["stdout"] == "got show version\n"
        assert run("show version", "router", cwd="/tmp")["status"] == "rejected"
