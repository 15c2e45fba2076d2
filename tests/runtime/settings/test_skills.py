import re
from contextlib import suppress

import pytest
from hypothesis import given

from agentd.base.errors import ConfigError
from agentd.runtime.access import Denied
from agentd.runtime.settings.skill_file import NAME, read_skill
from tests.support import fuzzing
from tests.support.settings import URL, loaded, scratch_folder  # noqa: F401

HAIKU = "---\nname: haiku\ndescription: Writes haiku.\n---\nUse 17 syllables.\n"


@pytest.fixture
def settings_with(tmp_path):
    def load(files):
        for name, text in files.items():
            (path := tmp_path / "skills" / name).parent.mkdir(parents=True, exist_ok=True)
            path.write_text(text, newline="")
        flags = "--instruction", "Work.", "--intelligence", URL, "--skills.dir", str(tmp_path / "skills")
        return loaded(*flags)

    return load


@pytest.fixture
def skills(settings_with):
    return lambda files: settings_with(files).settings.skills.dir


@pytest.mark.parametrize(
    "text",
    [
        HAIKU,
        "\ufeff" + HAIKU.replace("\n", "\r\n"),
        "\n\n" + HAIKU.replace("---", "--- "),
        HAIKU.replace("name: haiku", "name:"),
        HAIKU.replace("name: haiku", "name: Haiku writer"),
        HAIKU.replace("name: haiku", "argument-hint: [topic] [season]"),
        HAIKU.replace("name: haiku", "name: haiku\nname: haiku"),
        HAIKU.replace("description: Writes haiku.", 'paths: *.md\ndescription: "Writes haiku."'),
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
    ("text", "description"),
    [
        (HAIKU.replace("Writes haiku.", "x" * 1068), "x" * 1068),
        (HAIKU.replace("Writes haiku.", "Plans a trip: picks dates"), "Plans a trip: picks dates"),
        (HAIKU.replace("Writes haiku.", '"Haiku" and\n  tanka: both'), '"Haiku" and tanka: both'),
        (HAIKU.replace("Writes haiku.", "[Beta]"), "[Beta]"),
        (HAIKU.replace("Writes haiku.", "Writes.\nwhen_to_use: For poems."), "Writes. For poems."),
        (HAIKU.replace("description", "about"), "Use 17 syllables."),
        ("# Haiku\n\nWrites\nhaiku.\n\nUse 17 syllables.", "Writes haiku."),
    ],
)
def test_a_description_is_read_as_other_agents_read_it(skills, text, description):
    assert skills({"haiku/SKILL.md": text}).descriptions == {"haiku": description}


@pytest.mark.parametrize(
    ("text", "warning"),
    [
        (HAIKU.replace("Writes haiku.", "x" * 4097), "only the first 4,096 characters"),
        (HAIKU.replace("name: haiku", "disallowed-tools: Bash"), "disallowed-tools has no effect"),
        (HAIKU.replace("name: haiku", "hooks: {PreToolUse: [check]}"), "hooks has no effect"),
    ],
)
def test_a_skill_that_does_not_get_all_that_it_asks_for_loads_with_a_warning(settings_with, text, warning):
    found = settings_with({"haiku/SKILL.md": text})
    assert list(found.settings.skills.dir.descriptions) == ["haiku"] and warning in found.warnings[0]


@pytest.mark.parametrize(
    ("text", "complaint"),
    [
        ("", "needs a description"),
        ("---\nname: a\n", "needs a --- line at its end"),
        ("---\nname: a\n\x1b[1mdescription\x1b[0m: Plans.\n---\nPlan.", "colour codes"),
        ("\0", "Save it as UTF-8"),
        (HAIKU + "x" * 2**20, "over the limit of 1 MiB"),
        (HAIKU, "is also named 'haiku'"),
    ],
    ids=lambda text: text[:30].strip("\0"),
)
def test_a_skill_that_cannot_be_loaded_is_named_and_does_not_cost_the_others(settings_with, text, complaint):
    found = settings_with({"a/SKILL.md": text, "haiku/SKILL.md": HAIKU})
    [warning] = found.warnings
    assert [skill.folder.name for skill in found.settings.skills.dir.by_name.values()] == ["haiku"]
    assert "skills/a" in warning and complaint in warning


@pytest.mark.parametrize(
    ("files", "complaint"),
    [
        ({"a/SKILL.md": "", "b/SKILL.md": ""}, r"(?s)a/SKILL\.md: needs a description.*b/SKILL\.md: needs"),
        ({"a/notes.md": ""}, "folders that each have a SKILL.md"),
    ],
)
def test_a_folder_with_no_skill_that_loads_is_refused(skills, files, complaint):
    with pytest.raises(ConfigError, match=complaint):
        skills(files)


@pytest.mark.parametrize(
    "files",
    [
        {"SKILL.md": HAIKU},
        {"poems/skills/haiku/SKILL.md": HAIKU, "node_modules/a/SKILL.md": "Not ours."},
        {"haiku/SKILL.md": HAIKU, "haiku/template/SKILL.md": "Only an example."},
    ],
)
def test_skills_are_found_at_any_depth_despite_a_link_back_to_the_top(skills, tmp_path, files):
    (tmp_path / "skills").mkdir()
    (tmp_path / "skills/again").symlink_to(".")
    assert list(skills(files).descriptions) == ["haiku"]


def test_only_a_person_can_choose_a_skill_that_disables_model_invocation(skills):
    text = HAIKU.replace("name: haiku", "disable-model-invocation: true")
    found = skills({"haiku/SKILL.md": text, "haiku/forms.md": "5-7-5"})
    for file in (None, "./SKILL.md"):
        with pytest.raises(Denied, match="only when a person writes @haiku"):
            found.read("haiku", file)
    assert found.named_in("@haiku").endswith("Use 17 syllables.")
    assert found.read("haiku", "forms.md") == "5-7-5"


@pytest.mark.parametrize("file", ["../other.md", "link.md", ".env", "notes", "nul\0"])
def test_only_a_skills_own_visible_files_are_read(skills, tmp_path, file):
    found = skills({"haiku/SKILL.md": HAIKU, "other.md": "", "haiku/.env": "", "haiku/notes/forms.md": "5-7-5"})
    (tmp_path / "skills/haiku/link.md").symlink_to("../other.md")
    assert found.read("haiku", "notes/forms.md") == "5-7-5"
    with pytest.raises(Denied, match="has no file"):
        found.read("haiku", file)


@fuzzing.with_fixtures
@given(fuzzing.texts("\nname: ", "\ndescription: ", "\nhooks: ", "\n---\n", "a", ": ", "[", "{", '"', "|", "&a", "*a"))
def test_any_front_matter_gives_a_skill_or_an_error(tmp_path, text):
    (path := tmp_path / "SKILL.md").write_text(f"---\n{text}\n---\nBody.", "utf-8")
    with suppress(ConfigError):
        skill = read_skill(path)
        assert re.fullmatch(NAME, skill.name) and skill.description and skill.body.endswith("Body.")
