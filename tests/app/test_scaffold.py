"""What `agentd new` writes. That each project runs is in `test_packaging.py`."""

import json
from pathlib import Path

import jsonschema
import pytest
from ruamel.yaml import YAML

from agentd.app import scaffold
from agentd.app.scaffold import TEMPLATES, write_project
from agentd.base.errors import ConfigError
from tests.support.settings import loaded, scratch_folder, write  # noqa: F401


@pytest.mark.parametrize("template", TEMPLATES)
def test_a_config_fits_the_schema_that_its_first_line_names(template):
    write_project(Path("mine"), template)
    config = Path("mine/agentd.yaml").read_text()
    schema = Path("mine", config.splitlines()[0].removeprefix("# yaml-language-server: $schema="))
    jsonschema.Draft202012Validator(json.loads(schema.read_text())).validate(YAML().load(config))


def test_filling_in_the_env_file_replaces_the_script():
    write_project(Path(), "job")
    assert "stands in for the model" in loaded("-c", "agentd.yaml", "--env", ".env").warnings[0]
    filled = Path(".env.example").read_text().replace("#AGENTD", "AGENTD").replace("MODEL=", "MODEL=large")
    real = loaded("-c", "agentd.yaml", "--env", write(".env", filled))
    assert (real.settings.intelligence.endpoints[0].url.value, real.warnings) == ("https://api.openai.com/v1", ())


def test_a_secret_is_made_up_for_each_project_and_is_only_in_its_private_env_file():
    for name in ("one", "two"):
        write_project(Path(name), "webhook")
    one, two = (Path(name, ".env").read_text().splitlines()[-1] for name in ("one", "two"))
    assert one != two and Path("one/.env.example").read_text().endswith("WEBHOOK_TOKEN=\n")
    assert Path("one/.env").stat().st_mode & 0o777 == 0o600 and ".env\n" in Path("one/.gitignore").read_text()


def test_where_there_is_no_sandbox_each_edit_needs_approval(monkeypatch):
    monkeypatch.setattr(scaffold, "why_unenforceable", lambda _: "the kernel is too old")
    write_project(Path(), "coding")
    settings = loaded("-c", "agentd.yaml").settings
    assert (settings.agent.approve, settings.mcp.servers[0].sandbox) == (("code.write_file",), None)


@pytest.mark.parametrize(("folder", "name"), [("My agent: #1", "My-agent-1"), ("007", "007"), ("---", "job")])
def test_any_folder_gives_a_name(folder, name):
    write_project(Path(folder), "job")
    assert loaded("-c", Path(folder, "agentd.yaml")).name == name


def test_nothing_is_written_over_or_beside_a_file_that_is_there():
    write("mine/.env", "KEY=mine")
    with pytest.raises(ConfigError, match=r"mine already has \.env"):
        write_project(Path("mine"), "job")
    assert [(path.name, path.read_text()) for path in Path("mine").iterdir()] == [(".env", "KEY=mine")]


def test_projects_that_are_not_running_do_not_all_get_one_port():
    assert len({scaffold._free_port() for _ in range(10)}) > 1
