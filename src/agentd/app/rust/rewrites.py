"""The functions of the table's `Rewritten` rows, for the settings that are more than another name."""

from pydantic import ValidationError

from agentd.app.rust.control_tools import EXEC, glob_for, has_exec
from agentd.app.rust.rules import Found, items_of, listed, names_in, steps_of, word_for
from agentd.base.errors import ConfigError
from agentd.base.values import Json
from agentd.config.fields import FilePath, Many, Section, Size, Timeout, resolve_path, setting
from agentd.config.files import read_file
from agentd.config.origin import Origin, Table, Text, origin_of
from agentd.config.secrets import mentions_secret
from agentd.config.validation import describe
from agentd.workflow.definition import one_agent

_TIME_TO_ANSWER = 15
"""Seconds for the `exec` server to end a command that has timed out, and to say so."""


class Exec(Section):
    """The section `security.exec`."""

    enabled: bool = setting(False, "Whether there is an `exec` tool.")
    workdir: FilePath | None = setting(None, "Commands run in this folder, or below it.")
    allow: Many[str] = setting([], "The programs, exactly as they are to be given.")
    timeout: Timeout = setting("30s", "The longest that a command may take.")
    max_output: Size = setting("1MiB", "How much of its output is kept.")
    env: Many[str] = setting([], "The only variables that it is given.")


def prompt(found: Found) -> None:
    text = found.value
    if isinstance(text, dict) and text.keys() == {"file"}:
        text = read_file(resolve_path(text["file"]))
    if not (isinstance(text, str) and text.strip()):
        raise ValueError("must be text, or {file: ...}, and not empty.")
    if mentions_secret(text):
        raise ValueError("cannot hold a secret, which the model would see.")
    found.drop()
    workflow = one_agent("prompt", {"kind": "once"}, text.strip())
    found.overwrite("workflows", [*listed(found.scope.get("workflows")), workflow])


def server_tools(found: Found) -> None:
    if (names := names_in(found.value)) == ["all"]:
        found.drop()
    else:
        globs = [] if names == ["none"] else list(map(glob_for, names))
        found.move("agent.tools.allow", [*globs, EXEC] if has_exec(found.scope) else globs)


def degrade(found: Found) -> None:
    if not (isinstance(found.value, Table) and found.value.keys() == {"model"}):
        raise ValueError("must be {model: NAME}.")
    found.move("intelligence.models.degraded", found.value)
    found.move("intelligence.budget.degrade_to", "degraded")


def model_auth(found: Found) -> None:
    """The other kinds are ours too."""
    if isinstance(found.value, Table) and found.value.get("kind") == "static":
        _static(found, "intelligence.token", "intelligence.headers")


def server_auth(found: Found) -> None:
    match _kind_of(found):
        case "static":
            _static(found, None, "headers")
        case "oauth2" if found.value.get("grant", "device") == "device":
            raise ValueError(
                "the device grant, which is its default, is not supported. "
                "Set grant: authorization_code, and run `agentd login`. That works over SSH too."
            )
        case "oauth2":
            found.move("oauth", {key: value for key, value in found.value.items() if key != "kind"})
        case kind:
            raise ValueError(f"the kind {kind} is not supported for a server. Use static or oauth2.")


def peer_auth(found: Found) -> None:
    if (kind := _kind_of(found)) != "static":
        raise ValueError(f"the kind {kind} is not supported for a peer. Use static, or client_cert.")
    _static(found, "bearer", "headers")


def _kind_of(found: Found) -> str:
    if not (isinstance(found.value, Table) and "kind" in found.value):
        raise ValueError("needs a kind, as in {kind: static, token: ...}.")
    return str(found.value["kind"])


def _static(found: Found, token_path: str | None, headers_path: str) -> None:
    """With no `token_path`, a token goes among the headers."""
    auth = found.value
    if auth.keys() == {"kind", "header", "value"} and isinstance(auth["header"], str) and "." not in auth["header"]:
        found.move(f"{headers_path}.{auth['header']}", auth["value"])
    elif auth.keys() != {"kind", "token"} or not isinstance(token := auth["token"], str):
        raise ValueError("a static one takes token, or else header and value.")
    elif token_path:
        found.move(token_path, token)
    elif any(name.lower() == "authorization" for name in _keys(found.scope.get(headers_path))):
        raise ValueError("sets the Authorization header, which is set already. Keep one of them.")
    else:
        found.move(f"{headers_path}.Authorization", Text(f"Bearer {token}", origin_of(token)))


def _keys(value: Json) -> list[str]:
    return list(value) if isinstance(value, dict) else []


def grants(found: Found) -> None:
    """No workflow's name has a dot in it, so one with a dot is a command."""
    given = listed(found.value)
    globs = ["*" if each in ("workflow.*", "workflow.run") else each for each in given]
    if command := next((each for each in globs if isinstance(each, str) and "." in each), None):
        raise ValueError(f"{command} is a command, and grants name workflows. A caller's role decides its commands.")
    if globs != given:
        found.replace(globs)


def store_kind(found: Found) -> None:
    if found.value == "http":
        raise ValueError("http is not supported. Use postgres or mcp.")


def subagent_depth(found: Found) -> None:
    if not (depth := word_for(found.value)).isdecimal() or not depth.strip("0"):
        raise ValueError("must be 1 or more. For no subagents, leave subagent_run out of agent.tools.internal.")
    found.drop()


def default_auth(found: Found) -> None:
    found.drop()
    steps = (step for _, workflow in items_of(found.scope.get("workflows")) for _, step in steps_of(workflow))
    for step in steps:
        if step.get("kind") == "webhook" and step.get("auth") is None:
            step.put("auth", found.value, found.origin)


def exec_server(found: Found) -> None:
    try:
        runner = Exec.model_validate(found.value)
    except ValidationError as failure:
        errors = [error | {"loc": ("security", "exec", *error["loc"])} for error in failure.errors()]
        raise ConfigError(*describe(found.scope, errors)) from None
    found.drop()
    if not runner.enabled:
        return
    if not (runner.workdir and runner.allow):
        raise ValueError("would run nothing. Give it workdir, and the programs in allow.")
    names = [name for each in runner.env for name in names_in(each)]
    arguments = [
        *("dev", "exec", f"--root={runner.workdir}", f"--timeout={runner.timeout}"),
        f"--max-output={runner.max_output}",
        *(f"--allow={program}" for program in runner.allow),
        *(f"--pass={name}" for name in names),
    ]
    server = {
        "name": "exec",
        "command": "agentd",
        "args": arguments,
        "env": {name: Text(found.environ[name], Origin(name)) for name in names if name in found.environ},
        "timeout": runner.timeout + _TIME_TO_ANSWER,
        "tags": {"*": ["sensitive", "egress"]},
    }
    found.overwrite("mcp.servers", [*listed(found.scope.get_path(("mcp", "servers"))), server])
