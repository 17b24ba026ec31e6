"""Headless Chromium, and a tab in it that notices whatever a page of ours must never do."""

import re
from contextlib import contextmanager

from playwright.sync_api import expect, sync_playwright

from devtools import browser
from devtools.paths import NODE_PACKAGES

# Limits only turn a hang into a failure.
_PATIENCE_MS = 90_000
_FLAGS = [
    "--disable-gpu",
    "--disable-quic",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
    "--no-proxy-server",
    "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
]
_AXE = NODE_PACKAGES / "console" / "node_modules" / "axe-core" / "axe.min.js"
# Chromium logs this for every refusal by the API and every broken connection.
_FAILED_REQUEST = re.compile(r"Failed to load resource")


@contextmanager
def chromium():
    program = browser.find()
    assert program, "there is no Chromium. Run ./dev install, or set MESHWRIGHT_CHROMIUM"
    expect.set_options(timeout=_PATIENCE_MS)
    with sync_playwright() as playwright, playwright.chromium.launch(executable_path=program, args=_FLAGS) as launched:
        yield launched


class Tab:
    def __init__(self, launched, url, **options):
        self.url = url
        self.requests = []
        self.complaints = []
        self._tokens = []
        options = {"viewport": {"width": 1280, "height": 800}, "reduced_motion": "reduce", "locale": "en-GB", **options}
        self.page = launched.new_context(**options).new_page()
        self.page.set_default_timeout(_PATIENCE_MS)
        self.page.context.on("request", lambda request: self.requests.append((request.method, request.url)))
        self.page.on("pageerror", lambda error: self.complaints.append(error.stack or str(error)))
        self.page.on("console", self._log)

    def _log(self, message):
        """Violations of the content security policy come here too."""
        is_of_api = _FAILED_REQUEST.match(message.text) and message.location["url"].startswith(f"{self.url}/v1/")
        if message.type in {"error", "warning"} and not is_of_api:
            self.complaints.append(f"{message.text} ({message.location['url']})")

    def close(self):
        self.page.context.close()
        assert not self.complaints, self.complaints
        urls = [url for _, url in self.requests]
        assert [url for url in urls if not url.startswith(f"{self.url}/")] == []
        assert [url for url in urls if any(token in url for token in self._tokens)] == []

    def go(self, address):
        self.page.goto(f"{self.url}/#/{address}")

    def sign_in(self, api, address=""):
        """With the token of this client of the API."""
        self._tokens.append(token := api.headers["Authorization"].removeprefix("Bearer "))
        self.go(address)
        expect(self.page.get_by_label("Token")).to_be_focused()
        self.page.keyboard.insert_text(token)
        self.page.keyboard.press("Enter")
        expect(self.button("Sign out")).to_be_visible()
        return self

    def button(self, name):
        return self.page.get_by_role("button", name=name, exact=True)

    def link(self, name):
        return self.page.get_by_role("link", name=name, exact=True)

    def region(self, name):
        return self.page.get_by_role("region", name=name, exact=True)

    def row(self, name):
        return self.page.locator(f'[data-key="{name}"]:is(tr, li)')

    @property
    def alert(self):
        return self.page.get_by_role("alert")

    @property
    def title(self):
        return self.page.get_by_role("heading", level=1)

    @property
    def job_state(self):
        return self.page.get_by_label("Job state")

    def tab_to(self, target):
        """Presses Tab until `target` has the focus, which must then show."""
        element = target.element_handle()
        for _ in range(60):
            if element.evaluate("it => it === document.activeElement"):
                expect(target).to_have_css("outline-style", "solid")
                return
            self.page.keyboard.press("Tab")
        raise AssertionError(f"Tab does not reach {target}")

    def press(self, target):
        """Uses a link or a button by the keyboard alone."""
        self.tab_to(target)
        self.page.keyboard.press("Enter")

    def call(self, module, function, *arguments):
        """Calls a function of `console/`. Sets come back as lists."""
        script = """async ([module, name, args]) => {
            const result = (await import(`/console/${module}`))[name](...args);
            return JSON.parse(JSON.stringify(result instanceof Set ? [...result] : result));
        }"""
        return self.page.evaluate(script, [module, function, list(arguments)])

    def audit(self, without=()):
        """axe-core must find no fault with the page as it stands: all its rules in light, and contrast in dark.

        `without` names rules to leave out.
        """
        if not self.page.evaluate("'axe' in window"):
            self.page.evaluate(f"{_AXE.read_text()}; null")
        script = """async (options) => {
            const { violations } = await axe.run({ preload: false, resultTypes: ["violations"], ...options });
            return violations.flatMap(({ id, nodes }) => nodes.map((it) => `${id}: ${it.html} ${it.failureSummary}`));
        }"""
        runs = {} if "color-contrast" in without else {"dark": {"runOnly": ["color-contrast"]}}
        runs["light"] = {"rules": {rule: {"enabled": False} for rule in without}}
        for scheme, options in runs.items():
            self.page.emulate_media(color_scheme=scheme)
            faults = self.page.evaluate(script, options)
            assert not faults, f"in {scheme}: {faults}"
