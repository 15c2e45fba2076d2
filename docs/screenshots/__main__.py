"""Takes the clients' pictures, of a real daemon with a scripted model and a made-up past. It needs chromium and tmux.

`python -m docs.screenshots` rewrites those in docs/images. Given a folder, it puts every screen there instead: empty,
busy and failed, light and dark, at a desk's width and a phone's. Words after the folder pick scenes by their names.
"""

import sys
import tempfile
from pathlib import Path

from docs.screenshots import scenes
from docs.screenshots.terminal import Terminal
from docs.screenshots.web import Web
from tests.support.browser import chromium
from tests.support.listening import Listening

_IN_THE_MANUAL = {
    ("web", "overview-busy"): ("overview", "light"),
    ("web", "chat-approval"): ("chat", "light"),
    ("web", "run-busy"): ("run", "dark"),
    ("terminal", "overview-busy"): ("overview", "dark"),
    ("terminal", "chat-approval"): ("chat", "light"),
    ("terminal", "run-failed"): ("run", "dark"),
}


def main(folder: Path | None, words: list[str]) -> None:
    (images := folder or Path(__file__).parent.parent / "images").mkdir(parents=True, exist_ok=True)
    with chromium() as browser:
        for play in (scenes.first_day, scenes.morning) if folder else (scenes.morning,):
            with tempfile.TemporaryDirectory() as home, Listening(Path(home)) as site:
                clients = []
                for scene in play(site):
                    clients = clients or [Web(site, browser), Terminal(site, browser)]
                    for client in clients if any(word in scene.name for word in words) else ():
                        for name, picture in (_every_picture if folder else _manual_picture)(client, scene):
                            (images / f"{client.name}-{name}.png").write_bytes(picture)


def _every_picture(client, scene):
    client.show(scene)
    for width in ("phone", "desk"):
        for theme in ("light", "dark"):
            yield f"{scene.name}-{width}-{theme}", client.picture(width, theme)


def _manual_picture(client, scene):
    if wanted := _IN_THE_MANUAL.get((client.name, scene.name)):
        client.show(scene)
        yield wanted[0], client.picture("desk", wanted[1])


if __name__ == "__main__":
    main(Path(sys.argv[1]) if sys.argv[1:] else None, sys.argv[2:] or [""])
