"""The Chromium on PATH, under Playwright, making no connection of its own."""

import shutil
from contextlib import contextmanager

from playwright.sync_api import sync_playwright

CHROMIUM = shutil.which("chromium") or shutil.which("chromium-browser")
WIDE, PHONE = {"width": 1180, "height": 760}, {"width": 360, "height": 740}
_QUIET = "disable-gpu disable-quic no-first-run disable-background-networking disable-component-update disable-sync"


@contextmanager
def chromium():
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=CHROMIUM, args=[f"--{flag}" for flag in _QUIET.split()])


def say(page, text):
    """Types a message and sends it, whatever completion is on offer."""
    composer = page.get_by_role("textbox", name="Message", exact=True)
    composer.fill(text)
    composer.press("Escape")
    composer.press("Enter")


def go(page, screen):
    page.get_by_role("navigation", name="Screens").get_by_role("link", name=screen).click()
