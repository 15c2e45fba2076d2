"""Takes the clients' pictures, of a real daemon with a scripted model. It needs chromium and tmux.

`python -m docs.screenshots` rewrites those in docs/images. Given a folder, it puts every screen there instead: empty,
busy and failed, wide and narrow, and in the browser light and dark.
"""

import sys
import tempfile
from pathlib import Path

from docs.screenshots import oncall, terminal, web
from tests.support.browser import WIDE, chromium
from tests.support.listening import Listening


def main(folder: Path | None) -> None:
    (images := folder or Path(__file__).parent.parent / "images").mkdir(parents=True, exist_ok=True)
    with chromium() as browser:
        for client in (terminal, web):
            with tempfile.TemporaryDirectory() as home, Listening(Path(home)) as site:
                page = browser.new_page(viewport=WIDE, locale="en-GB")
                for name, picture in client.pictures(site, oncall.start(site), page, everything=bool(folder)):
                    (images / f"{name}.png").write_bytes(picture)
                page.close()


if __name__ == "__main__":
    main(Path(sys.argv[1]) if sys.argv[1:] else None)
