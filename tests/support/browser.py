"""The Chromium and the Firefox on PATH, under Playwright, making no connection of their own."""

import os
import shutil
import tempfile
from contextlib import contextmanager
from pathlib import Path

from playwright.sync_api import sync_playwright

from tests.support.command import eventually

CHROMIUM = shutil.which("chromium") or shutil.which("chromium-browser")
FIREFOX = shutil.which("firefox-esr") or shutil.which("firefox")
WIDE, PHONE = {"width": 1180, "height": 760}, {"width": 360, "height": 740}
_QUIET = "disable-gpu disable-quic no-first-run disable-background-networking disable-component-update disable-sync"
_QUIET_FIREFOX = {
    "network.dns.disabled": True,  # So whatever is not turned off below can reach only an address that a test gives.
    "network.proxy.type": 0,
    "network.trr.mode": 5,
    **dict.fromkeys(
        [
            "app.normandy.enabled",
            "app.update.auto",
            "browser.region.update.enabled",
            "datareporting.healthreport.uploadEnabled",
            "datareporting.policy.dataSubmissionEnabled",
            "dom.push.connection.enabled",
            "extensions.blocklist.enabled",
            "network.captive-portal-service.enabled",
            "toolkit.telemetry.enabled",
            "toolkit.telemetry.unified",
        ],
        False,
    ),
}
_DOWNLOADS = {}


@contextmanager
def chromium():
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=CHROMIUM, args=[f"--{flag}" for flag in _QUIET.split()])


@contextmanager
def firefox():
    """This channel drives a stock Firefox, over WebDriver BiDi. The default needs Playwright's own build."""
    with tempfile.TemporaryDirectory() as home, sync_playwright() as playwright:
        env = os.environ | {"HOME": home, "XDG_CONFIG_HOME": home}  # So that it finds no crash report to send.
        options = {"executable_path": FIREFOX, "firefox_user_prefs": _QUIET_FIREFOX, "env": env}
        (downloads := Path(home, "downloads")).mkdir()
        launched = playwright.firefox.launch(channel="moz-firefox", downloads_path=downloads, **options)
        _DOWNLOADS[launched] = downloads
        yield launched


BROWSERS = {"chromium": (CHROMIUM, chromium), "firefox": (FIREFOX, firefox)}


def download(button):
    """Clicks, and gives the name and the text of what is saved. In Firefox, Playwright hears of no download."""
    if folder := _DOWNLOADS.get(button.page.context.browser):
        button.click()
        [path] = eventually(lambda: [it for it in folder.iterdir() if it.suffix != ".part" and it.stat().st_size])
        name, text = path.name, path.read_text()
        path.unlink()
        return name, text
    with button.page.expect_download() as saving:
        button.click()
    return saving.value.suggested_filename, Path(saving.value.path()).read_text()


def say(page, text):
    """Types a message and sends it, whatever completion is on offer."""
    composer = page.get_by_role("textbox", name="Message", exact=True)
    composer.fill(text)
    composer.press("Escape")
    composer.press("Enter")


def go(page, screen):
    page.get_by_role("navigation", name="Screens").get_by_role("link", name=screen).click()
