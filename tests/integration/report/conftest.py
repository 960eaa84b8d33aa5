import shutil
from contextlib import contextmanager

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import bnspark
from bnspark.report.page import render_report


@pytest.fixture(scope="session")
def result_directory(tmp_path_factory):
    """Learn season -> heat -> fault -> alarm, with bins, infrequent values, a hold-out and a bootstrap."""
    random, row_count = np.random.default_rng(0), 6000
    summer = random.random(row_count) < 0.5
    heat = random.normal(20 + 10 * summer, 4)
    fault = random.random(row_count) < np.where(heat > 27, 0.6, 0.05)
    sites = [
        f"rare-site-{row}" if row % 200 == 0 else f"site-{random.integers(3)}" for row in range(row_count)
    ]
    table = {
        "ticket": [f"secret-{row:05}" for row in range(row_count)],
        "season": np.where(summer, "summer", "winter"),
        "heat": heat,
        "fault": np.where(fault, "yes", "no"),
        "alarm": np.where(random.random(row_count) < np.where(fault, 0.9, 0.1), "on", "off"),
        "site": sites,
    }
    directory = tmp_path_factory.mktemp("report")
    pq.write_table(pa.table(table), directory / "plant.parquet")
    settings = {
        "target": "fault",
        "holdout": 0.2,
        "bootstrap": 5,
        "max_states": 4,
        "bins": {"heat": [20, 27]},
        "cpd": "table",
        "numeric": "bins",
    }
    bnspark.learn(directory / "plant.parquet", directory / "model", engine="local", quiet=True, **settings)
    return directory / "model"


@pytest.fixture(scope="session")
def learned_result(result_directory):
    return bnspark.load(result_directory).result


@pytest.fixture(scope="module")
def browser():
    from playwright.sync_api import sync_playwright

    path = shutil.which("chromium")
    assert path, "The browser tests need chromium on the PATH."
    with sync_playwright() as playwright:
        instance = playwright.chromium.launch(executable_path=path)
        yield instance
        instance.close()


@contextmanager
def create_page_factory(browser, directory):
    """Yield a function that opens a report. Any request, console message or page error fails the test."""
    unexpected_events, pages = [], []

    def open_page(result, width=1440, height=900, fragment=""):
        path = directory / f"report-{len(pages)}.html"
        path.write_bytes(result if isinstance(result, bytes) else render_report(result))
        page = browser.new_page(viewport={"width": width, "height": height})
        pages.append(page)
        page.on(
            "request", lambda request: request.url == path.as_uri() or unexpected_events.append(request.url)
        )
        page.on("console", lambda message: unexpected_events.append(message.text))
        page.on("pageerror", lambda error: unexpected_events.append(error.stack))
        page.goto(path.as_uri() + fragment)
        page.wait_for_selector("body[data-ready]")
        return page

    yield open_page
    for page in pages:
        page.close()
    assert unexpected_events == []


@pytest.fixture
def open_report(browser, tmp_path):
    with create_page_factory(browser, tmp_path) as open_page:
        yield open_page


@pytest.fixture(scope="module")
def open_shared_report(browser, tmp_path_factory):
    """Like `open_report`, for a page that the tests of a module share."""
    with create_page_factory(browser, tmp_path_factory.mktemp("pages")) as open_page:
        yield open_page
