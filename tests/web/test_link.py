from playwright.sync_api import expect

# Chromium's offline mode leaves an open stream alone, so the test ends it as a lost link would.
KEEP_STREAM = """
window.EventSource = class extends EventSource {
  constructor(url) { super(url); window.stream = this; }
};
"""


def test_reconnects_without_gaps_or_repeats(page, open_page, shared_bridge, add_server, gate):
    server, agent = add_server("web"), shared_bridge.agent()
    page.add_init_script(KEEP_STREAM)
    open_page("/journal/web")
    command = f"echo before; {gate.wait}; echo during; {gate.wait}; echo after"
    agent.begin("ssh_exec", connection=server, command=command)
    outputs = page.locator(".output")
    expect(outputs).to_have_text(["before"])

    page.context.set_offline(True)
    page.evaluate("stream.dispatchEvent(new Event('error'))")
    banner = page.get_by_text("Bridgelog is not answering")
    expect(banner).to_be_visible()
    gate.open()
    shared_bridge.wait_for_call(lambda call: "during" in call["output"])
    agent.call("ssh_exec", connection=server, command="echo missed")
    expect(outputs).to_have_text(["before"])

    page.context.set_offline(False)
    expect(banner).to_be_hidden()
    gate.open()
    expect(outputs).to_have_text(["before during after", "missed"])


def test_connections_opened_while_offline_can_be_added_afterwards(page, open_page):
    page.add_init_script(KEEP_STREAM)
    open_page("/")
    expect(page.get_by_role("status").filter(has_text="Live")).to_be_visible()
    page.context.set_offline(True)
    page.evaluate("stream.dispatchEvent(new Event('error'))")
    expect(page.get_by_text("Bridgelog is not answering")).to_be_visible()
    page.get_by_role("link", name="Connections", exact=True).click()
    page.get_by_role("button", name="Add connection").click()
    page.context.set_offline(False)
    expect(page.get_by_role("dialog")).to_be_visible()


def test_says_how_to_sign_in(page, shared_bridge):
    link = shared_bridge.sign_in_link()
    page.goto(link)
    page.get_by_role("button", name="Sign out").click()
    expect(page.get_by_role("heading", name="Sign in to Bridgelog")).to_be_visible()
    page.goto(link)
    expect(page.get_by_role("heading")).to_contain_text("expired")
    expect(page.get_by_text("bridgelog open")).to_be_visible()


def test_says_when_the_daemon_is_gone(page, open_page, shared_bridge):
    open_page("/")
    expect(page.get_by_role("status").filter(has_text="Live")).to_be_visible()
    shared_bridge.kill_daemon()
    expect(page.get_by_text("Bridgelog is not answering")).to_be_visible()
