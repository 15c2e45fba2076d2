from agentd.app.settings import Settings
from agentd.app.sources import SETTINGS
from agentd.config.reference import table


def test_the_reference_has_a_row_for_every_setting():
    schema = Settings.model_json_schema()
    text = table(schema, schema["$defs"])
    assert [path for path in SETTINGS if f"| `{path}` |" not in text] == []
    assert "| `limits.kill_grace` | duration | `5s` |" in text
    assert "| `mcp.servers[].name` | text | required |" in text
