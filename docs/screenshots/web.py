"""The web client's pictures."""

import sys

from agentd.ui.browser import link
from tests.support.browser import PHONE, say
from tests.support.listening import TOKENS

_SIZES = {"desk": {"width": 1280, "height": 880}, "phone": PHONE}
_HIDDEN_HEIGHT = "([pane]) => pane.scrollHeight - pane.clientHeight"


class Web:
    name = "web"

    def __init__(self, site, browser):
        self._page = site.enter_context(browser.new_page(viewport=_SIZES["desk"], locale="en-GB"))
        self._page.on("pageerror", lambda error: print(error.stack, file=sys.stderr))
        self._page.goto(link(site.url, TOKENS["operator"]))
        self._page.get_by_role("navigation", name="Screens").wait_for()

    def show(self, scene):
        page, query = self._page, scene.conversation and f"?conversation={scene.conversation}"
        page.keyboard.press("Escape")
        page.evaluate("(address) => { location.hash = address; }", f"#/{scene.screen}/{scene.run}{query}")
        if scene.typed:
            say(page, scene.typed)
        page.get_by_text(scene.words).locator("visible=true").first.wait_for()
        if scene.clicked:
            page.get_by_text(scene.clicked, exact=True).locator("visible=true").first.click()
        page.wait_for_timeout(800)  # For the buttons of a request to settle.

    def picture(self, width, theme):
        """The Overview is taken whole."""
        page, size = self._page, _SIZES[width]
        page.set_viewport_size(size)
        page.emulate_media(color_scheme=theme)
        if (panes := page.locator(".pane:has(.overview)").locator("visible=true")).count():
            page.set_viewport_size(size | {"height": size["height"] + panes.evaluate_all(_HIDDEN_HEIGHT)})
        return page.screenshot(animations="disabled")
