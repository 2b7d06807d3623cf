"""Open the page in Chromium, and wait for its sections."""

from contextlib import contextmanager
from urllib.parse import parse_qsl, urlencode, urlsplit

from playwright.sync_api import expect

TIMEOUT_MS = 60_000
expect.set_options(timeout=TIMEOUT_MS)

DEVICES = {
    "desktop": {"viewport": {"width": 1280, "height": 900}, "color_scheme": "light"},
    "phone": {
        "viewport": {"width": 390, "height": 844},
        "color_scheme": "dark",
        "has_touch": True,
        "is_mobile": True,
    },
}
MARKUP_SYMBOLS = ["<b>B</b>", '<a href="/x">L</a>', "<img src=x onerror=f()>", "&amp;", "__proto__"]
MARKUP_MARKET = "<img src=x><i>& more"
# The content security policy forbids eval, which Playwright uses for a bare expression.
IS_RENDERED = """() => document.querySelector("#tone").textContent !== "Connecting"
    && !document.querySelector("[aria-busy]:not([hidden])")
    && (document.body.dataset.view !== "alert" || !document.querySelector("#matrix").hidden
        || document.querySelector("#alert .message").textContent)"""


@contextmanager
def open_page(browser, url, device="desktop", **options):
    """Yield the page. Fail if `page.errors` then contains a logged error or an external request."""
    # A zone other than UTC reveals any use of local time.
    context = browser.new_context(**DEVICES[device] | options, timezone_id="America/New_York")
    page = context.new_page()
    page.set_default_timeout(TIMEOUT_MS)
    errors = page.errors = []
    origins = (url.partition("#")[0], "data:")
    page.on("console", lambda message: message.type == "error" and errors.append(message.text))
    page.on("pageerror", lambda error: errors.append(str(error)))
    page.on("request", lambda each: each.url.startswith(origins) or errors.append(each.url))
    page.security_policy = page.goto(url).headers["content-security-policy"]
    yield page
    assert errors == []
    context.close()


def wait_for_render(page):
    """Wait until every visible section shows the current state."""
    page.evaluate("() => new Promise((resolve) => setTimeout(resolve))")
    page.wait_for_function(IS_RENDERED)


def show_state(page, **state):
    """Replace the URL's fragment, without reloading the page."""
    page.evaluate(
        """(fragment) => new Promise((resolve) => {
            if (location.hash === fragment) return resolve();
            addEventListener("hashchange", () => resolve(), { once: true });
            location.hash = fragment;
        })""",
        f"#{urlencode(state or {'view': 'overview'})}",
    )
    wait_for_render(page)


def get_state(page):
    return dict(parse_qsl(urlsplit(page.evaluate("() => location.href")).fragment))


def get_plot(page, section, path):
    """Return an attribute of the section's Plotly element, such as `data[0].z`."""
    return page.locator(f"{section} .plot").evaluate(f"(plot) => plot.{path}")


def get_rows(page, selector):
    """Return the text of each cell in the bodies of the tables under `selector`."""
    return page.locator(f"{selector} tbody tr").evaluate_all(
        "(rows) => rows.map((row) => [...row.cells].map((cell) => cell.textContent))"
    )


def expect_tone(page, tone):
    expect(page.locator("body")).to_have_attribute("data-tone", tone)


def format_minute(time):
    return time[:16].replace("T", " ")
