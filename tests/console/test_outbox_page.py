"""The Outbox page, with a real database."""

from playwright.sync_api import expect

from outbox.database import Database
from support.postgresql import PostgreSQL

MARKUP = "<img src=x onerror=alert(1)>"


def test_shows_a_parked_row_and_why_the_relay_is_down(new_broker, new_console):
    with PostgreSQL() as server:
        database = Database(server)
        database.init()
        database.write("missing", "x", key=MARKUP)
        broker = new_broker(outbox_url=database.url).start()
        console = new_console(f"http://{broker.host}:{broker.http_port}/").log_in()

        console.visit("outbox")
        expect(console.main).to_contain_text("Running")
        cells = ["1", MARKUP, "no queue 'missing'"]
        expect(console.rows("Parked rows", "missing").locator("th, td")).to_contain_text(cells)

        server.kill()
        expect(console.main).to_contain_text("cannot connect")
