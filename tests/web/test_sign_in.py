"""A browser's own sign-in. The other web tests mostly borrow a script's."""

import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import urljoin, urlsplit

import pytest
from playwright.sync_api import expect

from tests.support.browser import sign_in
from tests.support.http import http_client


class Neighbour(BaseHTTPRequestHandler):
    def do_GET(self):
        self.server.cookie = self.headers["cookie"]
        self.send_response(200)
        self.end_headers()
        self.wfile.write(b"Another app")

    def log_message(self, *_):
        pass


@pytest.fixture
def cookie_sent_elsewhere(page):
    """Visits another server on 127.0.0.1, and returns the cookie that it received."""

    def open_page():
        with page.context.new_page() as tab:
            tab.goto(f"http://127.0.0.1:{server.server_port}/")
        assert server.cookie.startswith("bridgelog-")
        return server.cookie

    with ThreadingHTTPServer(("127.0.0.1", 0), Neighbour) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield open_page
        server.shutdown()


def expect_live(page):
    expect(page.get_by_role("status").filter(has_text="Live")).to_be_visible()


def test_another_port_cannot_use_the_cookie(page, shared_bridge, add_server, cookie_sent_elsewhere, tmp_path):
    server, agent = add_server("web", mode="ask"), shared_bridge.agent()
    held = agent.call("ssh_exec", connection=server, command=f"touch {tmp_path}/made", wait=0)["id"]
    sign_in(page, shared_bridge)
    assert "token" not in page.url

    with http_client(base_url=page.url, headers={"cookie": cookie_sent_elsewhere()}) as other:
        for path in ("journal", "events", "events?signature=é", "history", f"approvals/{held}"):
            assert other.get(f"/api/{path}").status_code == 401
        for key in ({}, {"bridgelog-key": "guess"}):
            assert other.post(f"/api/approvals/{held}/approve", headers=key).status_code == 401
        assert other.post("/api/sign-out").status_code == 401
    assert not (tmp_path / "made").exists()

    page.get_by_role("button", name="Approve").first.click()
    shared_bridge.wait_for_call(lambda call: call["id"] == held and call["status"] == "ok")


def test_the_cookie_is_useless_before_the_app_has_loaded_too(page, shared_bridge, cookie_sent_elsewhere):
    link = shared_bridge.sign_in_link()
    page.route("**/assets/*.js", lambda route: route.abort())
    page.goto(link)
    with http_client(headers={"cookie": cookie_sent_elsewhere()}) as other:
        assert other.get(urljoin(link, "/api/journal")).status_code == 401
    page.unroute_all()
    page.reload()
    expect_live(page)


def test_a_download_is_signed_for_its_path_alone(page, shared_bridge, cookie_sent_elsewhere):
    shared_bridge.agent("naïve one").call("connections_list")
    sign_in(page, shared_bridge, "/me/agents/naïve one")
    link = page.get_by_role("link", name="CSV")
    first = link.get_attribute("href")
    with page.context.new_page() as tab:
        sign_in(tab, shared_bridge)
    expect(link).not_to_have_attribute("href", first)
    with page.expect_download() as download:
        link.click()
    assert "connections_list" in download.value.path().read_text()

    signature = urlsplit(link.get_attribute("href")).query
    with http_client(headers={"cookie": cookie_sent_elsewhere()}) as other:
        assert other.get(urljoin(page.url, f"/api/journal?{signature}")).status_code == 401


def test_a_sign_in_lasts_through_reloads_tabs_and_restarts(page, shared_bridge):
    link = shared_bridge.sign_in_link()
    assert page.goto(urljoin(link, "/log")).status == 401
    expect(page.get_by_role("heading", name="Sign in to Bridgelog")).to_be_visible()
    with page.context.new_page() as tab:
        tab.goto(link)
        expect_live(tab)
    expect(page.get_by_text("Sign-in link used by a browser").first).to_be_visible()
    assert page.reload().status == 200
    expect_live(page)

    shared_bridge.run("stop", "--force")
    expect(page.get_by_text("Bridgelog is not answering")).to_be_visible()
    shared_bridge.run("start")
    expect_live(page)
    # A used link does no harm in a browser that is signed in.
    page.goto(link)
    expect_live(page)
