"""A test gets a `tab` on its module's `service`. Closing it fails the test if the page logged an error, broke its
content security policy, called another origin, put a token in a URL, or used a route that OpenAPI does not list.
"""

import json
import re
from urllib.parse import urlsplit

import pytest

from devtools.paths import ROOT
from harness import browser

_PUBLIC = [
    re.compile(f"{method.upper()} {re.sub(r'{[^}]+}', '[^/]+', path)}")
    for path, item in json.loads((ROOT / "openapi" / "openapi.json").read_text())["paths"].items()
    for method in item
] + [re.compile(r"GET /(docs|console/.+)?")]


# Playwright keeps an event loop running, which must be gone before other modules' tests start theirs.
@pytest.fixture(scope="module")
def chromium():
    with browser.chromium() as launched:
        yield launched


@pytest.fixture(scope="module")
def service(light_module_stack):
    return light_module_stack.serve()


@pytest.fixture
def tab(chromium, service):
    opened = browser.Tab(chromium, service.url)
    yield opened
    opened.close()
    routes = {f"{method} {urlsplit(url).path}" for method, url in opened.requests}
    assert [route for route in routes if not any(public.fullmatch(route) for public in _PUBLIC)] == []
