"""The commands and the page."""

import json
import re

from playwright.sync_api import expect

from bridgelog.host.home import Home
from tests.support.browser import get_as_page, sign_in
from tests.telemetry.insights.scripts import Script, record


def test_the_commands_need_no_daemon(bridge):
    record(Home(bridge.home), Script("stuck").shell("make", "all", ok=False, times=5))
    assert "1. make failed in a loop" in bridge.run("insights").stdout
    assert bridge.json("mark", "shortened [the] skill")["id"] == 1
    assert "too little data" in bridge.run("compare", "Shortened [the] skill").stdout
    bridge.run("mark", "set DB_PASSWORD=Zq81hunter2x")
    assert bridge.json("compare", "last")["mark"]["text"] == "set DB_PASSWORD=[masked:password]"
    assert '1 "shortened [the] skill"' in bridge.run("compare", "7", code=1).stderr


def test_a_live_loop_raises_a_notice_and_the_page_sets_a_mark(bridge, page):
    bridge.run("start")
    sign_in(page, bridge, "/insights")
    for number in range(4):
        event = {
            "hook_event_name": "PostToolUseFailure",
            "session_id": "019b7c40-5e21-7d03-8a11-4c9e07f3b2d6",
            "tool_use_id": f"toolu_{number}",
            "tool_name": "Bash",
            "tool_input": {"command": "make all"},
            "error": "Exit code 2",
        }
        bridge.run("hook", "claude", input=json.dumps(event))
    expect(page.get_by_text("Claude Code is in a loop")).to_be_visible()
    expect(page.get_by_role("heading", name="make failed in a loop")).to_be_visible()
    expect(page.get_by_role("region", name="Findings").get_by_role("link").first).to_have_text("07f3b2d6")
    page.get_by_role("button", name="Dismiss").click()
    expect(page.get_by_text("Claude Code is in a loop")).to_be_hidden()
    page.get_by_label("What you changed").fill("<b>fixed</b> make")
    page.get_by_role("button", name="Set a mark").click()
    expect(page.get_by_role("heading", name=re.compile("too little data"))).to_be_visible()
    expect(page.get_by_label("Mark", exact=True)).to_contain_text("<b>fixed</b> make")

    # The loop is still going on, and none of this is a member's.
    page.goto(bridge.http.post("/api/people", json={"name": "mira"}).json()["url"])
    base = bridge.http.base_url.join("/api/telemetry/")
    for route, rows in (("notices", "notices"), ("insights", "findings"), ("marks", "marks")):
        assert bridge.http.get(base.join(route)).json()[rows]
        assert get_as_page(page, base.join(route)).json()[rows] == []
    assert get_as_page(page, base.join("compare?mark=1")).status == 404
