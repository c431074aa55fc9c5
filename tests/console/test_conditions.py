"""The console with hostile text, a keyboard, a phone, many queues and a broker that is down."""

import http.client
import http.server
import re
import threading

import pika
import pytest
from playwright.sync_api import expect

from support.client import PERSISTENT, get, send, waiting_count
from support.console import PHONE
from support.features import dead_letters_to, declare_with

LISTS = {
    "": "Overview",
    "alerts": "Alerts",
    "queues": "Queues",
    "streams": "Streams",
    "routing": "Routing",
    "connections": "Connections",
    "bridges": "Bridges",
    "outbox": "Outbox",
    "cluster": "Cluster",
    "dead-letters": "Dead letters",
    "trace": "Trace",
    "guarantees": "Guarantees",
    "ledger": "Ledger",
    "transactions": "Transactions",
    "policies": "Policies",
    "users": "Users",
    "virtual-hosts": "Virtual hosts",
    "audit": "Audit log",
}


def use_everywhere(text, channel, api):
    """Makes `text` the name of all that can have one. Returns the pages that then show it."""
    dead = f"{text}.dead"
    # The broker takes no control character in a user's name.
    name = text.replace("\x1b", "")
    api.put("users", name, password="a-secret", tags=[])
    api.put("vhosts", name)
    api.put("policies", "/", name, pattern="dead$", definition={"owner": text})
    channel.exchange_declare(text, "direct")
    declare_with(channel, dead)
    declare_with(channel, f"{text}.log", queue_type="stream", forward_exchange=text)
    declare_with(channel, text, **dead_letters_to(dead))
    channel.queue_bind(text, text, text)
    properties = pika.BasicProperties(delivery_mode=2, message_id=text, headers={text: text})
    for _ in range(2):
        channel.basic_publish(text, text, text, properties)
    channel.basic_reject(get(channel, text).tag, requeue=False)
    return [
        *[
            (page,)
            for page in LISTS
            if page not in ("connections", "bridges", "outbox", "cluster", "trace")
        ],
        ("users", name),
        ("queues", "/", text),
        ("queues", "/", f"{text}.log"),
        ("routing", "/", "exchange", text),
        ("trace", "/", text),
        ("dead-letters", "/", dead),
    ]


def test_names_headers_and_bodies_stay_text(new_console, channel, api):
    markup = "<img src=x onerror=alert(1)>\"'</script>%2F?#&"
    shown = f"{markup}\u2039U+202E\u203agpj\u2039U+001B\u203a[2J"
    pages = use_everywhere(f"{markup}\u202egpj\x1b[2J", channel, api)
    console = new_console().log_in()
    for page in pages:
        console.visit(*page)
        expect(console.main).to_contain_text("<img src=x")
        console.settle()
        expect(console.main.locator("img, script")).to_have_count(0)
        assert not re.search("[\u202e\x1b]", console.main.text_content() + console.page.title())

    console.press(shown)
    expect(console.dialog.get_by_role("region", name="Body")).to_have_text(shown)
    expect(console.dialog.get_by_role("term").first).to_have_text(shown)
    expect(console.dialog.get_by_role("definition").first).to_have_text(shown)


def test_every_page_fits_a_phone(new_console, channel, api):
    pages = use_everywhere("unbroken" * 12, channel, api)
    phone = new_console(**PHONE).log_in()
    phone.page.get_by_role("button", name="Menu").tap()
    phone.page.get_by_role("navigation").get_by_role("link", name="Connections").tap()
    expect(phone.rows("Connections")).to_contain_text("guest")

    for page in [("connections",), *pages]:
        phone.visit(*page)
        phone.settle()
        width = phone.page.evaluate("document.documentElement.scrollWidth")
        assert width <= PHONE["viewport"]["width"], page

    phone.press("Discard all")
    phone.submit("Discard", Reason="From the train")
    expect(phone.toast).to_have_text("Discarded 1 message.")


def test_every_page_of_an_empty_broker_loads_in_both_themes(new_console):
    console = new_console(color_scheme="dark").log_in()
    root = console.page.locator("html")
    expect(root).to_have_css("color-scheme", "dark")
    expect(console.main).to_contain_text("All clear")
    console.press("Switch to the light theme", console.page)
    console.page.reload()
    expect(root).to_have_css("color-scheme", "light")

    for title in LISTS.values():
        console.follow(title, console.page.get_by_role("navigation"))
        expect(console.heading).to_have_text(title)
        console.settle()
        expect(console.main.get_by_role("alert")).to_have_count(0)


def test_a_keyboard_is_enough(new_console, channel):
    declare_with(channel, "orders")
    send(channel, "orders", "stale", properties=PERSISTENT)
    console = new_console()
    keys = console.page.keyboard
    focused = console.page.locator(":focus")

    def tab_to(text):
        for _ in range(30):
            keys.press("Tab")
            if focused.inner_text().strip() == text:
                expect(focused).to_have_css("outline-style", "solid")
                return
        raise AssertionError(f"Tab never reaches {text}")

    console.page.goto(console.base)
    expect(console.page.get_by_label("User")).to_be_focused()
    for key in [*"guest", "Tab", *"guest", "Enter"]:
        keys.press(key)
    expect(console.heading).to_have_text("Overview")
    tab_to("Skip to content")
    keys.press("Enter")
    expect(console.heading).to_be_focused()

    keys.press("Control+k")
    expect(console.dialog.get_by_role("combobox")).to_be_focused()
    keys.type("orde")
    expect(console.dialog.get_by_role("option", selected=True)).to_contain_text("orders")
    keys.press("Enter")
    expect(console.tile("Waiting")).to_have_text("1")
    expect(console.heading).to_be_focused()

    tab_to("Purge")
    keys.press("Enter")
    expect(focused).to_have_text("Cancel")
    keys.press("Escape")
    expect(focused).to_have_text("Purge")
    keys.press("Enter")
    expect(focused).to_have_text("Cancel")
    tab_to("Purge")
    keys.press("Enter")
    expect(console.tile("Waiting")).to_have_text("0")
    assert waiting_count(channel, "orders") == 0


def test_ten_thousand_queues_are_fetched_a_page_at_a_time(console, channel, api):
    names = [f"device-{number:05}" for number in range(10_000)]
    fanout = {"source": "amq.fanout", "destination_type": "queue", "routing_key": ""}
    api.post(
        "definitions",
        "/",
        queues=[{"name": name, "durable": True} for name in names],
        bindings=[fanout | {"destination": name} for name in names],
    )
    send(channel, "device-07777", "forgotten", properties=PERSISTENT)

    console.visit("queues")
    rows = console.rows("Queues")
    expect(rows).to_have_count(50)
    expect(rows.first).to_contain_text("device-07777")
    expect(console.main).to_contain_text("of 10,000")
    console.press("Queue")
    console.press("Next")
    expect(rows.first).to_contain_text("device-00050")
    console.page.reload()
    expect(rows.first).to_contain_text("device-00050")
    console.search("0999")
    expect(rows).to_have_count(11)
    assert all("page_size=" in url for url in console.requests if "/api/queues" in url)

    console.visit("routing")
    console.main.get_by_role("link", name="amq.fanout").click()
    diagram = console.main.get_by_role("group", name="Routing diagram")
    expect(diagram).to_contain_text("9,988 more")
    console.search("07777")
    expect(diagram.get_by_role("link")).to_contain_text(["amq.fanout", "device-07777"])


def test_a_hidden_tab_asks_nothing(new_console, channel):
    def set_hidden(hidden):
        console.page.evaluate(
            """value => {
                Object.defineProperty(document, "hidden", { value, configurable: true });
                document.dispatchEvent(new Event("visibilitychange"));
            }""",
            hidden,
        )

    declare_with(channel, "orders")
    console = new_console()
    console.page.clock.install()
    console.log_in().visit("queues", "/", "orders")
    expect(console.card("Guarantees")).to_contain_text("Persistence")
    set_hidden(True)
    console.settle()
    console.requests.clear()
    send(channel, "orders", "meanwhile")
    console.page.clock.fast_forward("10:00")
    console.settle()
    assert console.requests == []

    set_hidden(False)
    expect(console.tile("Waiting")).to_have_text("1")


def test_an_outage_is_plain_to_see_and_the_place_is_kept(new_console, broker, api):
    api.put("queues", "/", "orders", durable=True)
    console = new_console().log_in()
    console.visit("queues", "/", "orders")
    expect(console.tile("Waiting")).to_have_text("0")

    broker.kill()
    expect(console.main).to_contain_text("The broker has not answered since")
    expect(console.tile("Waiting")).to_have_text("0")
    broker.start()
    console.log_in()
    expect(console.heading).to_have_text("orders")
    expect(console.main).not_to_contain_text("has not answered")


def test_a_lesser_role_is_told_what_it_may_not_do(new_console, channel, api):
    declare_with(channel, "orders")
    api.put("users", "viewer", password="a-secret", tags=["management"])
    api.put("permissions", "/", "viewer", configure="", write="", read="")
    console = new_console()
    console.page.goto(f"{console.base}#/users")
    console.page.get_by_label("User").fill("viewer")
    console.page.get_by_label("Password").fill("wrong")
    console.press("Log in")
    expect(console.main.get_by_role("alert")).to_be_visible()

    console.log_in("viewer", "a-secret")
    expect(console.main).to_contain_text("You are not permitted to see this")
    expect(console.page.get_by_role("navigation")).not_to_contain_text("Users")
    console.visit("queues", "/", "orders")
    console.press("Delete")
    console.press("Delete", console.dialog)
    expect(console.dialog.get_by_role("alert")).to_contain_text("orders")

    console.page.keyboard.press("Escape")
    console.press("Log out", console.page)
    expect(console.heading).to_have_text("Log in")
    console.page.reload()
    expect(console.heading).to_have_text("Log in")


@pytest.fixture
def proxied(broker):
    """The address of a reverse proxy that serves the broker under `/mq/`."""

    class Proxy(http.server.BaseHTTPRequestHandler):
        def forward(self):
            body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
            upstream = http.client.HTTPConnection(broker.host, broker.http_port)
            upstream.request(self.command, self.path.removeprefix("/mq"), body, self.headers)
            answer = upstream.getresponse()
            self.send_response_only(answer.status)
            for header in answer.getheaders():
                self.send_header(*header)
            self.end_headers()
            self.wfile.write(answer.read())
            upstream.close()

        do_GET = do_POST = do_PUT = forward

    with http.server.ThreadingHTTPServer((broker.host, 0), Proxy) as server:
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        yield f"http://{broker.host}:{server.server_port}/mq/"
        server.shutdown()


def test_it_works_under_a_proxys_prefix(proxied, new_console):
    console = new_console(proxied).log_in()
    console.visit("queues")
    console.press("New queue")
    console.submit("Create", Name="a/b")
    expect(console.heading).to_have_text("a/b")
    expect(console.tile("Waiting")).to_have_text("0")
