"""Steps for artifacts: files that a run makes, and that outlive it."""

import re
from collections.abc import Iterator
from typing import Annotated, Literal

from agentd.base.effects import CreateArtifact, DeleteArtifact, ReadArtifact
from agentd.base.values import Json, as_text
from agentd.config.fields import parsed, required, setting, text_of, word_of
from agentd.workflow.context import Context
from agentd.workflow.fields import AnyTemplate, TextTemplate
from agentd.workflow.step import Step, step_kind
from agentd.workflow.templates import Scope, Template


def _output_of(value: Json, _: object) -> Template:
    if not re.fullmatch(r"[\w-]+", step := text_of(word_of(value))):
        raise ValueError("must be the id of a step.")
    return Template(f"{{{{steps.{step}.output}}}}")


OutputOfStep = Annotated[Template, *parsed(_output_of, "text", "string")]


@step_kind("artifact.create")
class ArtifactCreate(Step):
    """Keeps a [file](long-work.md#artifacts) that people can download. Outputs `{id, name, mime, size}`."""

    name: TextTemplate = required("Its file name.")
    content: AnyTemplate | None = setting(None, "What it holds. Anything but text is written as JSON.")
    from_step: OutputOfStep | None = setting(None, "An earlier step, whose output it holds in place of `content`.")
    mime: TextTemplate | None = setting(None, "Its media type. By default the name decides.")
    encoding: Literal["text", "base64"] = setting("text", "With `base64`, it holds the bytes that the text stands for.")
    sensitive: bool = setting(False, "No model may read or delete it, and only an operator may download it.")

    def problems(self) -> Iterator[tuple[str, str]]:
        if (self.content is None) == (self.from_step is None):
            yield "content", "give either this or from_step."

    async def run(self, cx: Context, scope: Scope) -> Json:
        source = self.from_step if self.content is None else self.content
        assert source is not None
        content, mime = as_text(source.render(scope)), self.mime.text(scope) if self.mime else ""
        is_base64 = self.encoding == "base64"
        return await cx.inline(
            CreateArtifact(cx.step_key, self.name.text(scope), content, mime, is_base64, self.sensitive)
        )


@step_kind("artifact.get")
class ArtifactGet(Step):
    """Reads an artifact of any run. Outputs `{id, name, mime, size, content, encoding}`, and fails if there is none."""

    id: TextTemplate = required("Its id.")

    async def run(self, cx: Context, scope: Scope) -> Json:
        return await cx.inline(ReadArtifact(self.id.text(scope)))


@step_kind("artifact.delete")
class ArtifactDelete(Step):
    """Deletes an artifact. Outputs `{found}`."""

    id: TextTemplate = required("Its id.")

    async def run(self, cx: Context, scope: Scope) -> Json:
        return await cx.inline(DeleteArtifact(self.id.text(scope), cx.run.config.by_model))
