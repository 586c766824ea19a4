"""A real browser, for use with pytest-django's `live_server`."""

import shutil
from urllib.parse import urlsplit

import pytest
from django.db import connections


def _only_loopback(route):
    if urlsplit(route.request.url).hostname in ("127.0.0.1", "localhost"):
        route.continue_()
    else:
        route.abort()


@pytest.fixture
def page(live_server, transactional_db, monkeypatch):
    """A Chromium tab. Paths are relative to the live server."""
    if not (chromium := shutil.which("chromium")):
        pytest.skip("Chromium is not installed")
    from playwright.sync_api import sync_playwright

    # Playwright keeps an event loop in this thread, which Django would take for async code.
    monkeypatch.setenv("DJANGO_ALLOW_ASYNC_UNSAFE", "1")
    # The browser's own background requests do not pass through `route`.
    no_dns = "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE localhost, EXCLUDE 127.0.0.1"
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=chromium, args=[no_dns])
        context = browser.new_context(base_url=live_server.url, ignore_https_errors=True)
        context.route("**/*", _only_loopback)
        yield context.new_page()
        browser.close()
        connections.close_all()  # Under that loop, Django opened a connection of its own.


@pytest.fixture
def admin_page(page, live_server, admin_client):
    """A tab in which a superuser has signed in."""
    cookies = admin_client.cookies.items()
    page.context.add_cookies(
        [{"name": name, "value": cookie.value, "url": live_server.url} for name, cookie in cookies]
    )
    return page
