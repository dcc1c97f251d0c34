"""How the web pages are served, and the order of their files."""

import re
from pathlib import Path

import httpx
import pytest
from playwright.async_api import expect

from tests.support.pages import MARKUP, button, field, heading, link
from tests.support.stack import eventually

WEB = Path(__file__).parents[2] / "api/pombo_api/web"
LAYERS = ("vendor", "base", "controls", "parts")


@pytest.fixture
async def http(pombo):
    async with httpx.AsyncClient(base_url=pombo.url, trust_env=False) as http:
        yield http


async def test_files_are_served_under_a_strict_policy(http):
    pages = ("/console", "/console/", "/docs", "/portal/shop")
    for path in (*pages, "/assets/console/main.js", "/assets/styles/base.css"):
        response = await http.get(path)
        policy = response.headers["content-security-policy"]
        assert response.status_code == 200
        for rule in ("default-src 'none'", "frame-ancestors 'none'", "trusted-types 'none'"):
            assert rule in policy
        assert "unsafe" not in policy
        again = await http.get(path, headers={"if-none-match": response.headers["etag"]})
        assert (again.status_code, again.content) == (304, b"")
    for name in ("missing.js", "..%2Fserver.py", "a/main.js", "%00", "portal/index.html", "base"):
        for folder in ("assets", "console"):
            response = await http.get(f"/{folder}/{name}")
            assert (response.status_code, response.json()["error"]["code"]) == (404, "not_found")


async def test_the_root_leads_to_the_console_and_links_may_gain_parameters(http):
    for path in ("/", "/console", "/docs", "/portal/shop"):
        response = await http.get(f"{path}?utm_source=x&utm_source=y", follow_redirects=True)
        assert (response.status_code, response.url.path) == (200, path if path != "/" else "/console")
        assert response.headers["content-type"].startswith("text/html")


async def test_the_portals_page_has_its_workspaces_brand_and_framers(http, tenant):
    path = f"/portal/{tenant.workspace}"
    plain = await http.get(path)
    for other in ("no-such-workspace", "%00", "%3Cb%3E"):
        unknown = await http.get(f"/portal/{other}")
        assert (unknown.status_code, unknown.text) == (200, plain.text)
        assert {**unknown.headers, "x-request-id": 0, "date": 0} == {
            **plain.headers,
            "x-request-id": 0,
            "date": 0,
        }
    assert plain.headers["referrer-policy"] == "no-referrer"

    await tenant.http.patch("/settings", json={"portal": {"frame_origins": ["https://app.example.com"]}})

    async def allows_the_framer():
        response = await http.get(path, headers={"if-none-match": plain.headers["etag"]})
        assert "frame-ancestors https://app.example.com;" in response.headers["content-security-policy"]
        return response.status_code == 200

    await eventually(allows_the_framer)
    await tenant.http.patch("/settings", json={"portal": {"name": MARKUP + "$name", "color": "#0f766e"}})

    async def has_the_brand():
        text = (await http.get(path)).text
        assert (
            "<title>&lt;img src=x onerror=&quot;document.title=1&quot;&gt;&lt;b&gt;&amp;amp;$name</title>"
            in text
        )
        return 'content="#0f766e"' in text and "<img" not in text

    await eventually(has_the_brand)


def test_imports_go_one_way():
    imports = 0
    for file in WEB.rglob("*.js"):
        folder = file.relative_to(WEB).parts[0]
        allowed = LAYERS[: LAYERS.index(folder) + 1] if folder in LAYERS else (*LAYERS, folder)
        for target in re.findall(r'\bfrom ?"([^"]+\.js)"', file.read_text()):
            assert (file.parent / target).resolve().relative_to(WEB.resolve()).parts[0] in allowed, file
            imports += 1
    assert imports > 100


async def test_the_reference_shows_every_route_and_makes_a_call(page, http, tenant):
    paths = (await http.get("/openapi.json")).json()["paths"]
    await page.goto(f"{http.base_url}/docs")
    await expect(heading(page)).to_have_text("API reference")
    addresses = await page.locator(".row-link").evaluate_all("links => links.map(each => each.hash)")
    described = {operation["operationId"] for methods in paths.values() for operation in methods.values()}
    assert described < {address.rpartition("/")[2] for address in addresses}
    titles = await page.evaluate(
        """async addresses => {
            const titles = [];
            for (const address of addresses) {
                await new Promise(resolve => { onhashchange = () => setTimeout(resolve); location.hash = address; });
                titles.push(document.querySelector("h1").textContent);
            }
            location.hash = "/";
            return titles;
        }""",
        addresses,
    )
    assert len(set(titles) - {"Page not found"}) == len(addresses)

    await link(page, "Create subscription").click()
    await page.get_by_text("Fields of NewWebhook").click()
    await expect(page.get_by_text("Public HTTPS on port 443")).to_be_visible()
    await field(page, "Key").fill(tenant.key)
    await field(page, "workspace").fill(tenant.workspace)
    await button(page, "Send").click()
    await expect(page.get_by_role("region", name="Answer: 201")).to_contain_text('"name": "billing"')
