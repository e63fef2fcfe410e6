import subprocess

from bridgelog.connectors.catalog import Catalog
from bridgelog.host.home import Home
from tests.support.sshd import free_port


def names(bridge):
    return sorted(Catalog(Home(bridge.home)).config().connections)


def secrets(bridge, name):
    return {key: each.reveal() for key, each in Catalog(Home(bridge.home)).vault.secrets(name).items()}


def test_a_connection_from_add_to_remove(bridge, sshd):
    add = ("add", "web", sshd.target, "--identity", sshd.identity, "--project", ".")
    refused = bridge.run(*add, code=1).stderr
    assert all(word in refused for word in ("SHA256:", "--accept-host-key", "--no-check"))
    assert names(bridge) == []

    saved = bridge.json(*add, "--accept-host-key")
    assert sshd.user in saved["detail"]
    assert saved["connection"]["projects"] == [str(bridge.project)]
    assert saved["connection"]["mode"] == "ask"
    assert "bridgelog edit web" in bridge.run(*add, code=1).stderr

    logins = sshd.logins
    edited = bridge.json("edit", "web", "--mode", "full", "--clear", "projects")["connection"]
    assert edited == saved["connection"] | {"mode": "full", "projects": []}
    assert sshd.logins == logins
    bridge.run("edit", "web", "--target", f"ssh://u@127.0.0.1:{free_port()}", code=1)
    assert bridge.json("list") == {"connections": [edited]}

    bridge.run("add", "inner", sshd.target, "--identity", sshd.identity, "--via", "web")
    assert "inner" in bridge.run("remove", "web", code=1).stderr
    assert "Did you mean inner" in bridge.run("remove", "iner", code=1).stderr
    assert not (bridge.home / "daemon.json").exists()


def test_secrets_are_kept_exactly_and_only_in_the_vault(bridge):
    flags = ("--sudo-password-stdin", "--passphrase-stdin", "--password-stdin", "--no-check")
    done = bridge.run(
        "add", "web", "u@127.0.0.1", *flags, input="\ufeff pässword one \r\nphrase two\r\npostgres"
    )
    assert secrets(bridge, "web") == {
        "password": " pässword one ",
        "passphrase": "phrase two",
        "sudo_password": "postgres",
    }
    assert done.stderr.count("Warning") == 1
    assert "sudo password is short or a common word" in done.stderr
    assert (bridge.home / "vault.key").stat().st_mode & 0o777 == 0o600
    assert not any(b"phrase two" in file.read_bytes() for file in bridge.home.iterdir())

    assert "--passphrase-stdin" in bridge.run("edit", "web", *flags, input="only one\n", code=2).stderr
    bridge.run("edit", "web", "--clear", "sudo-password", "--no-check")
    assert secrets(bridge, "web").keys() == {"password", "passphrase"}

    (bridge.home / "config.toml").unlink()
    bridge.run("add", "web", "ssh://u:in%40the-url@127.0.0.1", "--no-check")
    assert secrets(bridge, "web") == {"password": "in@the-url"}
    assert "the-url" not in (bridge.home / "config.toml").read_text()
    bridge.run("remove", "web")
    assert secrets(bridge, "web") == {}


def test_concurrent_adds_lose_nothing(bridge):
    wanted = [f"host{number}" for number in range(4)]
    adds = [
        bridge.spawn("add", name, "u@127.0.0.1", "--no-check", "--password-stdin", stdin=subprocess.PIPE)
        for name in wanted
    ]
    for name, add in zip(wanted, adds, strict=True):
        add.stdin.write(f"secret of {name}\n".encode())
        add.stdin.close()
    assert [add.wait() for add in adds] == [0] * len(wanted)
    assert names(bridge) == wanted
    assert all(secrets(bridge, name) == {"password": f"secret of {name}"} for name in wanted)


def test_an_import_saves_every_host_and_lists_those_it_cannot_reach(bridge, sshd):
    (bridge.project / "hosts").write_text(f"""
        Host up taken
            Port {sshd.port}
        Host down
            Port {free_port()}
        Host *
            HostName 127.0.0.1
            User {sshd.user}
            IdentityFile {sshd.identity}
    """)
    bridge.run("add", "taken", sshd.target, "--identity", sshd.identity, "--no-check", "--accept-host-key")
    result = bridge.json("add", "--from", "ssh-config", "hosts", "--mode", "full")
    assert result["added"] == ["up", "down"]
    assert [each["name"] for each in result["skipped"]] == ["taken"]
    assert [each["name"] for each in result["unreachable"]] == ["down"]
    checks = bridge.json("check", code=1)["checks"]
    assert {each["name"]: each["ok"] for each in checks} == {"taken": True, "up": True, "down": False}


def test_an_unset_variable_lifts_no_limit(bridge):
    bridge.run("add", "web", "a@127.0.0.1:1", "--no-check", "--mode", "read-only")
    assert "empty" in bridge.run("edit", "web", "--mode", "", code=2).stderr
    bridge.run("agents", "add", "ci", "--expires", "", code=2)


def test_a_host_that_an_import_skips_does_not_fail_the_next_import(bridge):
    (bridge.project / "hosts").write_text('Host web "old box"\nHostName 127.0.0.1\n')
    command = ("add", "--from", "ssh-config", "hosts", "--no-check", "--mode")
    assert "must be" in bridge.run(*command, "readonly", code=2).stderr
    assert bridge.json(*command, "read-only")["added"] == ["web"]
    assert [each["name"] for each in bridge.json(*command, "read-only")["skipped"]] == ["web", "old box"]


def test_a_secret_that_the_new_type_of_target_has_no_use_for_can_be_cleared(bridge):
    bridge.run("add", "web", "ssh://u:left-behind@127.0.0.1", "--no-check")
    bridge.run("edit", "web", "--target", f"sqlite://{bridge.project}/a.db", "--no-check")
    assert secrets(bridge, "web") == {"password": "left-behind"}
    bridge.run("edit", "web", "--password-stdin", "--no-check", input="another\n", code=2)
    bridge.run("edit", "web", "--clear", "password", "--no-check")
    assert secrets(bridge, "web") == {}
