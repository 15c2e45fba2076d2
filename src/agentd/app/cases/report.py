"""What `agentd test` says of its cases: to a person, and as JUnit XML."""

import re
from textwrap import indent
from typing import NamedTuple
from xml.etree import ElementTree

from agentd.app.cases.result import Result
from agentd.base.text import clip, count, printable

_NOT_IN_XML = re.compile("[\ud800-\udfff\ufffe\uffff]")
_MOST_REFUSALS = 5


class Tested(NamedTuple):
    """A case by its name, with its result and the real seconds that it took."""

    name: str
    result: Result
    seconds: float


def explanation(result: Result) -> str:
    """Why a case fails. What the gate refused is often the cause, so that is told too."""
    refusals = (f"{each.name} was refused: {clip(each.error, 300)}" for each in result.refused[:_MOST_REFUSALS])
    paragraphs = [*result.problems, *(each for each in refusals if each not in "".join(result.problems))]
    return printable("\n".join(each.replace("\n", "\n  ") for each in paragraphs))


def in_words(tested: Tested) -> str:
    name, result = printable(tested.name), tested.result
    if not result.passed:
        return f"FAIL  {name}\n{indent(explanation(result), ' ' * 6)}"
    return f"ok    {name}" + (f" ({count(len(result.unjudged), 'rubric')} not judged)" if result.unjudged else "")


def summary(cases: list[Tested]) -> str:
    failed = sum(not each.result.passed for each in cases)
    return f"{len(cases) - failed} passed, {failed} failed."


def junit(cases: list[Tested]) -> bytes:
    root = ElementTree.Element("testsuites")
    failures, seconds = sum(not each.result.passed for each in cases), sum(each.seconds for each in cases)
    totals = {"tests": str(len(cases)), "failures": str(failures), "errors": "0", "time": f"{seconds:.3f}"}
    suite = ElementTree.SubElement(root, "testsuite", {"name": "agentd", **totals})
    for each in cases:
        name = _NOT_IN_XML.sub("\ufffd", printable(each.name))
        element = ElementTree.SubElement(suite, "testcase", classname="agentd", name=name, time=f"{each.seconds:.3f}")
        if not each.result.passed:
            text = _NOT_IN_XML.sub("\ufffd", explanation(each.result))
            ElementTree.SubElement(element, "failure", message=text.partition("\n")[0]).text = text
    document: bytes = ElementTree.tostring(root, "utf-8", xml_declaration=True)
    return document
