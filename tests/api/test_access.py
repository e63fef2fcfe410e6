import sqlite3
from contextlib import closing

import pytest

from bridgelog.identity.tokens import hash_of
from tests.released.freezing import HOMES, thaw
from tests.support.http import http_client

PATHS = ["/", "/api/journal", "/api/events", "/api/status", "/sign-in", "/assets/app.js"]


@pytest.fixture
def stranger(served):
    with http_client(base_url=served.http.base_url) as client:
        yield client


def test_a_link_signs_in_once(served, stranger):
    assert stranger.get("/api/journal").status_code == 401
    link = served.sign_in_link()
    assert "httponly" in stranger.get(link).headers["set-cookie"].lower()
    assert stranger.get("/api/journal").status_code == 200

    cookies = dict(stranger.cookies)
    stranger.post("/api/sign-out")
    assert stranger.get(link).headers["location"] == "/?sign-in=expired"
    stranger.cookies = cookies
    assert stranger.get("/api/journal").status_code == 401


@pytest.mark.parametrize("accept", ["*/*", "text/html"])
def test_a_link_checker_does_not_spend_a_link(served, stranger, accept):
    link = served.sign_in_link()
    with http_client(
        base_url=stranger.base_url, headers={"accept": accept}, follow_redirects=True
    ) as checker:
        for method in ("HEAD", "GET", "GET"):
            assert "expired" not in str(checker.request(method, link).url)
        assert stranger.get(link, follow_redirects=True).status_code == 200
        assert stranger.get("/api/journal").status_code == 200
        assert checker.get("/api/journal").status_code == 401


def test_a_script_keeps_its_cookie_when_another_link_is_made_before_its_first_request(served, stranger):
    link = served.sign_in_link()
    stranger.get(link)
    with http_client(base_url=stranger.base_url) as checker:
        checker.get(link)
        served.sign_in_link()
        assert checker.get(link).headers["location"] == "/?sign-in=expired"
        assert stranger.get("/").status_code == stranger.get("/api/journal").status_code == 200
        assert checker.get("/api/journal").status_code == 401


def test_a_spent_link_is_no_credential(served, stranger):
    link = served.sign_in_link()
    stranger.get(link)
    assert stranger.get("/api/journal").status_code == 200
    [name], token = stranger.cookies, link.partition("token=")[2]
    for value in (token, f"{token}.other"):
        headers = {"cookie": f"{name}={value}", "bridgelog-key": value}
        assert stranger.get("/api/journal", headers=headers).status_code == 401


def test_a_new_link_replaces_that_persons_old_one_and_both_ends_are_logged(served, stranger):
    old = served.json("people", "add", "ada")["url"]
    owners = served.sign_in_link()
    stranger.get(old)
    new = served.json("people", "link", "ada")["url"]
    assert stranger.get("/api/journal").status_code == 401
    assert stranger.get(old).headers["location"] == "/?sign-in=expired"
    assert stranger.get(owners).headers["location"] == stranger.get(new).headers["location"] == "/"
    assert stranger.get("/api/people").status_code == 403

    used, made = served.json("activity")["lines"][:2]
    assert (used["text"], used["human"]) == ("Sign-in link used by a script", "ada")
    assert made["text"] == "Sign-in link made for ada"
    assert made["human"] != "ada"


@pytest.mark.parametrize("path", PATHS)
def test_other_hosts_and_origins_are_refused_even_when_signed_in(served, path):
    assert served.http.get(path, headers={"Host": "rebound.example"}).status_code == 421
    rebound = {"Host": "rebound.example", "Origin": "http://rebound.example"}
    assert served.http.get(path, headers=rebound).status_code == 403
    assert served.http.get(path, headers={"Origin": "http://127.0.0.1:1"}).status_code == 403
    assert served.http.get(path, headers={"Origin": "null"}).status_code == 403


def test_pages_carry_a_strict_policy(stranger):
    page = stranger.get("/")
    assert page.status_code == 401
    policy = page.headers["content-security-policy"]
    assert "default-src 'none'" in policy
    assert "unsafe" not in policy


@pytest.mark.parametrize("path", ["/api/stop", "/api/sign-in-links"])
def test_a_browser_cannot_use_the_control_routes(served, path):
    refused = served.http.post(path)
    assert (refused.status_code, "GET" in refused.headers["allow"]) == (405, True)


def test_an_upgrade_keeps_links_and_ends_sign_ins_that_have_no_key(bridge):
    thaw(HOMES / "0.1.0", bridge.home)
    with closing(sqlite3.connect(bridge.home / "bridgelog.db")) as database, database:
        for token, is_link in (("old-cookie", False), ("old-link", True)):
            database.execute("INSERT INTO browsers VALUES (?, 1, ?, 1e12)", (hash_of(token), is_link))
    with http_client(base_url=bridge.json("start")["url"]) as client:
        client.get("/sign-in?token=old-link")
        assert client.get("/api/status").status_code == 200
        [name] = client.cookies
        assert client.get("/api/status", headers={"cookie": f"{name}=old-cookie"}).status_code == 401
