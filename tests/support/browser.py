"""Actions on the report page, and readers of what it shows."""

import re

_READ_BARS_SCRIPT = """bars => bars.map(bar => [Number(bar.dataset.variable),
    [...bar.querySelectorAll(".state")].map(
    row => [Number(row.dataset.state), Number(row.dataset.probability || NaN)])])"""


def locate_state_button(page, variable, state):
    return page.locator(f'#list .bars[data-variable="{variable}"] [data-state="{state}"]')


def open_list_view(page):
    page.select_option("#view", label="All variables as a list")
    while page.locator("#list .more").is_visible():
        page.click("#list .more")
    return page


def read_bars(page):
    return {
        variable: dict(rows) for variable, rows in page.locator("#list .bars").evaluate_all(_READ_BARS_SCRIPT)
    }


def select_variable(page, name, box="#search"):
    page.fill(f"{box} input", name)
    page.keyboard.press("Enter")


def read_table(page, selector):
    """Return the text of each body cell of the table in `selector`, with its whitespace normalized."""
    rows = page.locator(f"{selector} tbody tr").all()
    return [[" ".join(text.split()) for text in row.locator("td").all_inner_texts()] for row in rows]


def wait_for_margin(page, max_margin):
    """Wait until the sampled answer is final, or its stated margin is at most `max_margin`."""
    page.wait_for_selector('body:is([data-answer="refining"], [data-answer="sampled"])', timeout=120_000)
    while page.get_attribute("body", "data-answer") != "sampled" and read_stated_margin(page) > max_margin:
        page.wait_for_timeout(200)


def read_stated_margin(page):
    match = re.search(r"within ±([\d.]+) points", page.inner_text("#evidence"))
    return float(match[1]) / 100 if match else 1.0


def reload_page(page, fragment=""):
    """Return a shared page to its initial state, or to the scenario in `fragment`."""
    page.evaluate("fragment => history.pushState(null, '', location.pathname + fragment)", fragment)
    page.reload()
    page.wait_for_selector("body[data-ready]")
    return page


def click_state(page, variable, state):
    page.click(f'#scene .bars[data-variable="{variable}"] [data-state="{state}"]')


def read_watched_values(page):
    """Return the unrounded values of the watched variable, as [line][column]."""
    script = "rows => rows.map(row => [...row.cells].slice(1).map(cell => Number(cell.dataset.value)))"
    return page.locator("#watched tbody tr").evaluate_all(script)


def download_bytes(page, button):
    with page.expect_download() as download:
        button.click()
    return download.value.path().read_bytes()


def read_copied_text(page, action):
    """Return the text that calling `action` puts on the clipboard."""
    page.context.grant_permissions(["clipboard-read"])
    action()
    return page.evaluate("navigator.clipboard.readText()")
