"""`agentd new`: write a small project that runs at once."""

import shlex
from pathlib import Path

import click

from agentd.app.scaffold import TEMPLATES, Project, write_project
from agentd.cli.reporting import JSON, ReportingCommand, report

_LISTED = "\b\nTemplates:\n" + "\n".join(f"  {name:9}{each.description}" for name, each in TEMPLATES.items())
_COMMAND_WIDTH = 37


@click.command(cls=ReportingCommand, params=[JSON], epilog=_LISTED)
@click.argument("name", type=click.Path(file_okay=False, path_type=Path))
@click.option("--template", type=click.Choice(list(TEMPLATES)), default="job", metavar="KIND", help="What kind (job).")
def command(name: Path, template: str, as_json: bool) -> None:
    """Write a small project in the folder NAME. It runs at once, with no key.

    \b
      agentd new reports --template nightly
    """
    project = write_project(name, template)
    report(project, as_json, _in_words(project))


def _in_words(project: Project) -> str:
    steps = ({} if project.folder == "." else {f"cd {shlex.quote(project.folder)}": ""}) | project.steps
    lines = (f"  {command:{_COMMAND_WIDTH}}{purpose and f'# {purpose}'}".rstrip() for command, purpose in steps.items())
    return "\n".join(
        [
            f"Wrote {project.name}: {TEMPLATES[project.template].description.lower()}. See its agentd.yaml.",
            "",
            *lines,
            "",
            "script.py stands in for the model, so it needs no key. To use a real one, put its URL,",
            "its name and your key in .env, and run agentd doctor again.",
        ]
    )
