"""`/docs`, which is Swagger UI under the console's content security policy."""

import json
import re
import shlex

import pytest
from playwright.sync_api import expect

# The rules of axe-core that Swagger UI's own markup breaks.
VIEWER_VIOLATIONS = [
    "button-name",
    "color-contrast",
    "heading-order",
    "label",
    "nested-interactive",
    "scrollable-region-focusable",
    "select-name",
]


@pytest.fixture(scope="module")
def service(light_module_stack):
    return light_module_stack.serve(role="api")


def try_out(tab, operation):
    tab.page.get_by_role("searchbox").fill(operation)
    tab.page.locator(f'.opblock[id$="-{operation}"] .opblock-summary-control').click()
    tab.button("Try it out").click()
    return tab.region(f"curl for {operation}")


def copied_words(tab, command):
    tab.page.context.grant_permissions(["clipboard-read"])
    command.get_by_role("button", name="Copy").click()
    return shlex.split(tab.page.evaluate("navigator.clipboard.readText()").replace("\\\n", ""))


def test_the_reference_shows_every_operation_and_schema_without_a_token(tab, service):
    page, document = tab.page, service.api.read("/openapi.json")
    summaries = [operation["summary"] for item in document["paths"].values() for operation in item.values()]
    # The address must not be able to configure the viewer.
    page.goto(f"{tab.url}/docs?url=/v1/other.json&configUrl=/v1/config.json&docExpansion=none")
    shown = page.locator(".opblock-summary-description")
    expect(shown).to_have_count(len(summaries))
    assert sorted(shown.all_text_contents()) == sorted(summaries)
    page.locator(".models-control").click()
    schemas = page.locator(".models article")
    expect(schemas.locator(".json-schema-2020-12__title")).to_have_text(list(document["components"]["schemas"]))

    page.keyboard.press("/")
    page.keyboard.insert_text("clusters replace")
    expect(shown).to_have_text(["Create or replace a cluster"])
    tab.press(page.locator(".opblock-summary-control"))
    expect(page.locator(".parameters")).to_contain_text("expectPlan")
    expect(page.locator(".responses-table")).to_contain_text("412")
    expect(page.locator(".parameters code").first).to_have_text("metadata.name")
    body = page.locator(".opblock-section-request-body")
    body.get_by_role("tab", name="Schema").click()
    body.get_by_role("button", name=re.compile(r"^spec\b")).click()
    expect(body).to_contain_text("deletionProtection")

    eks = schemas.filter(has=page.get_by_role("button", name="EksSpec", exact=True))
    eks.get_by_role("button", name="EksSpec", exact=True).click()
    expect(eks).to_contain_text("managedNodeGroups")
    page.locator(".models-control").click()
    tab.button("Try it out").click()
    tab.audit(without=VIEWER_VIOLATIONS)
    assert [url for _, url in tab.requests if url.startswith(f"{tab.url}/v1/")] == []


def test_a_request_is_copied_without_being_sent(tab):
    token = "Authorization: Bearer $MESHWRIGHT_TOKEN"
    tab.page.goto(f"{tab.url}/docs")

    command = try_out(tab, "deleteCluster")
    tab.page.get_by_placeholder("name", exact=True).fill("old")
    tab.page.locator('[data-param-name="dryRun"] select').select_option("true")
    expect(command).to_contain_text("old?dryRun=true")
    words = copied_words(tab, command)
    assert words[:4] == ["curl", "-X", "DELETE", f"{tab.url}/v1/clusters/old?dryRun=true"]
    assert words[-2:] == ["-H", token]

    command = try_out(tab, "putCluster")
    expect(command).to_contain_text("apiVersion")
    words = copied_words(tab, command)
    assert words[:4] == ["curl", "-X", "PUT", f"{tab.url}/v1/clusters/shop"]
    assert "Content-Type: application/json" in words
    assert json.loads(words[words.index("-d") + 1])["metadata"]["name"] == "shop"

    assert copied_words(tab, try_out(tab, "followJob"))[:2] == ["curl", "-N"]
    assert token not in copied_words(tab, try_out(tab, "getOpenApi"))
    assert [url for _, url in tab.requests if url.startswith(f"{tab.url}/v1/")] == []


def test_a_request_is_sent_with_a_token_that_is_not_stored(tab, service):
    page, member = tab.page, service.api.as_role("viewer", "readers")
    token = member.headers["Authorization"].removeprefix("Bearer ")
    page.goto(f"{tab.url}/docs")
    tab.button("Authorize").click()
    page.get_by_label("auth-bearer-value").fill(token)
    tab.button("Apply credentials").click()
    tab.button("Close").click()

    command = try_out(tab, "getCaller")
    tab.button("Execute").click()
    expect(page.locator(".live-responses-table")).to_contain_text('"team": "readers"')
    expect(command).to_contain_text("$MESHWRIGHT_TOKEN")
    expect(page.locator("#viewer")).not_to_contain_text(token)
    assert page.evaluate("[sessionStorage.length, localStorage.length, document.cookie]") == [0, 0, ""]
