"""The web console in a real browser, found by the names and roles that a person goes by."""

from urllib.parse import quote

from playwright.sync_api import expect

from support.waiting import PATIENCE_SECONDS

DESKTOP = {"viewport": {"width": 1360, "height": 900}}
PHONE = {"viewport": {"width": 360, "height": 740}, "is_mobile": True, "has_touch": True}

expect.set_options(timeout=PATIENCE_SECONDS * 1000)


class Console:
    """One tab. `faults` gathers what no page may do, whatever the test is about."""

    def __init__(self, browser, base, **options):
        self.base = base
        self.faults = []
        self.requests = []
        self.page = browser.new_context(**(DESKTOP | options)).new_page()
        self.page.set_default_timeout(PATIENCE_SECONDS * 1000)
        self.page.on("pageerror", lambda error: self.faults.append(f"exception: {error}"))
        self.page.on("dialog", lambda dialog: self.faults.append(f"script ran: {dialog.message}"))
        self.page.on("console", self._on_log)
        self.page.on("request", self._on_request)
        self.main = self.page.get_by_role("main")
        self.heading = self.page.get_by_role("heading", level=1)
        self.dialog = self.page.get_by_role("dialog").last
        self.toast = self.page.locator(".toast")

    def log_in(self, user="guest", password="guest"):
        if self.page.url == "about:blank":
            self.page.goto(self.base)
        self.page.get_by_label("User", exact=True).fill(user)
        self.page.get_by_label("Password").fill(password)
        self.page.keyboard.press("Enter")
        expect(self.page.get_by_role("banner")).to_be_visible()
        return self

    def visit(self, *path, query=""):
        """Follows a deep link."""
        place = "/".join(quote(part, safe="") for part in path)
        self.page.goto(f"{self.base}#/{place}{query and '?'}{query}")

    def settle(self):
        """Waits until the page has its data."""
        # Two frames, in which the page for a new address is drawn.
        self.page.evaluate(
            "new Promise(r => requestAnimationFrame(() => requestAnimationFrame(r)))"
        )
        expect(self.page.locator("[aria-busy=true]")).to_have_count(0)

    def follow(self, name, within=None):
        (within or self.main).get_by_role("link", name=name, exact=True).first.click()

    def press(self, name, within=None):
        (within or self.main).get_by_role("button", name=name, exact=True).click()

    def submit(self, verb, **fields):
        """Fills in the open dialog, and waits until it has done its work."""
        self.fill(**fields)
        self.press(verb, self.dialog)
        expect(self.page.get_by_role("dialog")).to_have_count(0)

    def fill(self, **fields):
        for label, value in fields.items():
            self.dialog.get_by_label(label.replace("_", " "), exact=True).fill(value)

    def add_pair(self, noun, name, value):
        self.press(f"Add {noun}", self.dialog)
        self.dialog.get_by_label(f"Name of the {noun}").last.fill(name)
        self.dialog.get_by_label(f"Value of the {noun}").last.fill(value)

    def search(self, text):
        self.main.get_by_role("searchbox").first.fill(text)
        self.page.keyboard.press("Enter")

    def card(self, title):
        return self.main.get_by_role("region", name=title, exact=True)

    def tile(self, label):
        return self.main.locator(".tile", has_text=label).locator("strong")

    def rows(self, table, containing=None):
        rows = self.main.get_by_role("table", name=table, exact=True).locator("tbody tr")
        return rows.filter(has_text=containing)

    def _on_log(self, entry):
        # Chromium notes each refusal by the API, and tests provoke those. CSP violations stay.
        is_refusal = entry.text.startswith("Failed to load") and "/api/" in entry.location["url"]
        if entry.type in ("error", "warning") and not is_refusal:
            self.faults.append(f"logged: {entry.text}")

    def _on_request(self, request):
        self.requests.append(request.url)
        if not request.url.startswith(self.base):
            self.faults.append(f"asked elsewhere: {request.url}")
