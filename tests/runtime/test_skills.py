import pytest

from agentd.base.errors import ConfigError
from agentd.runtime.access import Denied
from tests.support.settings import URL, loaded, scratch_folder  # noqa: F401

HAIKU = "---\nname: haiku\ndescription: Writes haiku.\n---\nUse 17 syllables.\n"


@pytest.fixture
def skills(tmp_path):
    def load(files):
        for name, text in files.items():
            (path := tmp_path / "skills" / name).parent.mkdir(parents=True, exist_ok=True)
            path.write_text(text, newline="")
        flags = "--instruction", "Work.", "--intelligence", URL, "--skills.dir", str(tmp_path / "skills")
        return loaded(*flags).settings.skills.dir

    return load


@pytest.mark.parametrize(
    "text",
    [
        HAIKU,
        "\ufeff" + HAIKU.replace("\n", "\r\n"),
        "\n\n" + HAIKU.replace("---", "--- "),
        HAIKU.replace("name: haiku", "name:"),
        HAIKU.replace("name: haiku", "license: MIT\nmetadata: {version: 1}"),
        HAIKU.replace("Writes haiku.", ">\n  Writes\n  haiku."),
    ],
)
def test_a_skill_is_read_as_editors_and_people_write_it(skills, text):
    found = skills({"haiku/SKILL.md": text, ".old/SKILL.md": "", "shared/notes.md": ""})
    assert (found.descriptions, found.read("haiku", None)) == ({"haiku": "Writes haiku."}, "Use 17 syllables.")


def test_a_file_named_in_another_case_is_not_passed_over(skills):
    found = skills({"haiku/SKILL.md": HAIKU, "俳句/skill.md": "---\ndescription: 俳句を書く\n---\n五七五"})
    assert found.named_in("a@haiku.example, @俳句 @俳句") == "\n\nThe skill 俳句:\n五七五"


@pytest.mark.parametrize(
    ("files", "complaint"),
    [
        ({"a/SKILL.md": "Use 17 syllables."}, "a/SKILL.md: must start with a name and a description"),
        ({"a/SKILL.md": "\n" + HAIKU.replace("Writes", "Use when: asked for")}, "a/SKILL.md:4: is not valid YAML"),
        ({"a/SKILL.md": HAIKU.replace("description", "about")}, "needs a description"),
        ({"a/SKILL.md": HAIKU.replace("name: haiku", "name: a b")}, "'a b' is not a name"),
        ({"a/SKILL.md": HAIKU + "x" * 2**20}, "over the limit of 1 MiB"),
        ({"a/SKILL.md": HAIKU, "b/SKILL.md": HAIKU}, "are both named 'haiku'"),
        ({"SKILL.md": HAIKU}, "folders that each have a SKILL.md"),
    ],
)
def test_a_wrong_skill_is_refused_with_its_place(skills, files, complaint):
    with pytest.raises(ConfigError, match=complaint):
        skills(files)


@pytest.mark.parametrize("file", ["../other.md", "link.md", ".env", "notes", "nul\0"])
def test_only_a_skills_own_visible_files_are_read(skills, tmp_path, file):
    found = skills({"haiku/SKILL.md": HAIKU, "other.md": "", "haiku/.env": "", "haiku/notes/forms.md": "5-7-5"})
    (tmp_path / "skills/haiku/link.md").symlink_to("../other.md")
    assert found.read("haiku", "notes/forms.md") == "5-7-5"
    with pytest.raises(Denied, match="has no file"):
        found.read("haiku", file)
