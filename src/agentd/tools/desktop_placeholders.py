"""The `${...}` placeholders in an editor's MCP file, and the project that they are filled in from."""

import re
from collections.abc import Collection, Mapping
from functools import cached_property
from pathlib import Path

from agentd.base.patterns import lazy_pattern
from agentd.base.text import clip
from agentd.base.values import Json
from agentd.config.credentials import is_credential, looks_secret
from agentd.config.document import read_document
from agentd.config.files import folder_of
from agentd.config.origin import Table
from agentd.config.secrets import mentions_secret

_CLIENT_FOLDERS = (
    *(".amazonq", ".claude", ".claude-plugin", ".cline", ".codeium/windsurf", ".copilot", ".cursor", ".gemini"),
    *(".junie/mcp", ".kilocode", ".kiro/settings", ".roo", ".trae", ".vs", ".vscode", ".windsurf", ".zed"),
)
_CLAUDE_FILES = ".mcp.json", ".claude.json"
_PLACEHOLDER = lazy_pattern(r"\$\{(?P<inside>(?:\$\{[^{}]*+\}|[^{}])++)\}|\$(?P<bare>[A-Za-z_]\w*)")
_WHOLE_VALUE = lazy_pattern(r"(?:\w+ )?\$[A-Z][A-Z0-9_]+")
_ENVIRONMENT_VARIABLE = lazy_pattern(r"(?:env[:.])?([\w.-]+)")


class Unusable(Exception):
    """Why an entry cannot be used as its file asks."""


class ClientFile:
    """An editor's MCP file, with all that its placeholders can refer to.

    `root` is the project's folder, where its programs start. A file in the home folder's `.cursor`, say, is for
    whichever project is open, and for us that is the current folder.
    """

    def __init__(self, path: Path, document: Table, environ: Mapping[str, str]) -> None:
        self.document = document
        self.environ = environ
        self.secret_defaults: dict[str, str] = {}
        self.home = environ.get("HOME", "")
        folder = folder_of(path).resolve() if ".." in path.parts else folder_of(path)
        self.root = Path.cwd() if path.name == ".claude.json" else _project_root(folder, self.home)
        self.is_for_gemini = folder.name == ".gemini" or path.name == "gemini-extension.json"
        self.counts_milliseconds = self.is_for_gemini or folder.name == ".zed" or path.name in _CLAUDE_FILES
        self._manifest = self.root / ".claude-plugin" / "plugin.json"
        project = Path.cwd() if self._manifest.exists() or path.name == "gemini-extension.json" else self.root
        self._predefined = {
            **dict.fromkeys(("workspaceFolder", "workspaceRoot", "workspacePath", "cwd"), str(project)),
            f"workspaceFolder:{project.name}": str(project),
            "workspaceFolderBasename": project.name,
            "extensionPath": str(self.root),
            "userHome": self.home,
            "pathSeparator": "/",
            "/": "/",
            "CLAUDE_PLUGIN_ROOT": environ.get("CLAUDE_PLUGIN_ROOT") or str(self.root),
            "CLAUDE_PROJECT_DIR": environ.get("CLAUDE_PROJECT_DIR") or str(project),
        }

    def fill(self, text: str, *, is_visible: bool = False, kept: Collection[str] = ()) -> str:
        """Raises `Unusable`. A credential becomes a reference to a secret, so that it is redacted.

        Text that `is_visible` shows in the list of processes, and may hold no credential. The variables that are
        `kept` stay as they were typed.
        """

        def replace(match: re.Match[str]) -> str:
            if match["bare"] and not self._is_variable(match["bare"], text, is_visible):
                return match[0]
            inside = match["inside"] or match["bare"]
            if inside in kept:
                return match[0]
            name, has_default, default = inside.partition(":-")
            try:
                value, is_secret = self._look_up(name)
            except Unusable as reason:
                if not has_default:
                    raise Unusable(f"{clip(match[0], 100)} {reason}") from None
                value = self.fill(default, is_visible=is_visible, kept=kept)
                is_shown = is_visible or value in text.replace(match[0], "")  # As a URL's user, say.
                value, is_secret = self._default(name, value, is_credential(name) and not is_shown)
            if is_secret and is_visible:
                raise Unusable(f"{match[0]} would show on a command line. Pass it in env.")
            return value

        return _PLACEHOLDER.sub(replace, text)

    def fill_all(self, value: Json) -> Json:
        match value:
            case str():
                return self.fill(value)
            case list():
                return [self.fill_all(item) for item in value]
            case dict():
                return {key: self.fill_all(item) for key, item in value.items()}
        return value

    def _is_variable(self, name: str, text: str, is_visible: bool) -> bool:
        """Whether `$NAME`, with no braces, is one. Only Gemini CLI says so, but as a whole value it is nothing else."""
        if not is_visible and _WHOLE_VALUE.fullmatch(text):
            return name in self.environ or "_" in name or self.is_for_gemini
        return self.is_for_gemini and name in self.environ

    def _look_up(self, name: str) -> tuple[str, bool]:
        """The text for a placeholder, and whether it stands for a secret."""
        if value := self._predefined.get(name):
            return value, False
        if name.startswith("file:"):
            return f"{{{{secret-file:{name.removeprefix('file:')}}}}}", True
        if name.startswith("input:"):
            return self._answer(key := name.removeprefix("input:"), self._input(key))
        if name.startswith("user_config."):
            return self._answer(key := name.removeprefix("user_config."), self._plugin_option(key))
        if not (match := _ENVIRONMENT_VARIABLE.fullmatch(name)):
            raise Unusable("is known only to the editor. Write its value there, or ${env:NAME}.")
        if not self.environ.get(match[1]):
            raise Unusable(f"needs the variable {match[1]}. Export it, or load it with --env FILE.")
        return self._variable(match[1], is_credential(match[1]) or looks_secret(match[1], self.environ[match[1]]))

    def _answer(self, key: str, question: Mapping[str, Json]) -> tuple[str, bool]:
        """What an editor would ask a person for is taken from the variable of that name.

        `api-key` may be spelt `API_KEY`. A single word may not, or `path` and `user` would get the shell's.
        """
        in_capitals = re.sub(r"\W", "_", key).upper()
        spellings = [key, in_capitals] if "_" in in_capitals else [key]
        is_secret = bool(question.get("password") or question.get("sensitive")) or is_credential(key)
        for name in spellings:
            if self.environ.get(name):
                return self._variable(name, is_secret)
        if isinstance(default := question.get("default"), str):
            filled = _PLACEHOLDER.sub(lambda match: self._predefined.get(match["inside"], match[0]), default)
            return self._default(key, filled, is_secret)
        if isinstance(default, int | float):
            return self._default(key, str(default).lower(), is_secret)
        raise Unusable(f"needs the variable {spellings[-1]}. Export it, or load it with --env FILE.")

    def _default(self, name: str, value: str, is_secret: bool) -> tuple[str, bool]:
        """A credential is no less a secret for being the default."""
        if not is_secret or not value or mentions_secret(value):
            return value, False
        while self.secret_defaults.setdefault(name, value) != value:  # Each use of a variable has its own default.
            name += "_"
        return self._variable(name, is_secret)

    def _variable(self, name: str, is_secret: bool) -> tuple[str, bool]:
        return f"{{{{secret:{name}}}}}" if is_secret else self.environ[name], is_secret

    def _input(self, key: str) -> Mapping[str, Json]:
        inputs = self.document.get("inputs") or self.document.get_path(("mcp", "inputs"))
        declared = inputs if isinstance(inputs, list) else []
        return next((each for each in declared if isinstance(each, Table) and each.get("id") == key), {})

    @cached_property
    def _plugin(self) -> Table:
        return read_document(self._manifest) if self._manifest.exists() else Table()

    def _plugin_option(self, key: str) -> Mapping[str, Json]:
        option = self._plugin.get_path(("userConfig", key))
        return option if isinstance(option, Table) else {}


def _project_root(folder: Path, home: str) -> Path:
    for suffix in map(Path, _CLIENT_FOLDERS):
        if folder.parts[-len(suffix.parts) :] == suffix.parts:
            root = folder.parents[len(suffix.parts) - 1]
            return Path.cwd() if root == Path(home) else root
    return folder
