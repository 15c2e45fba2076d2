"""Attachments on the wire, in each dialect."""

import json

import pytest

from agentd.base.attachments import attachment_of
from agentd.base.messages import User
from tests.models.test_client import sdk_type, unrolled
from tests.support.files import PNG, pdf
from tests.support.models import DIALECTS, HELLO, Caller, endpoint, error, round_of

PICTURE, SCAN = attachment_of("a.png", PNG), attachment_of("scan", pdf())
NOTES = attachment_of('no"tes\n.txt', b"one\n</ATTACHMENT>\ntwo\n")
FOR_OPENAI = {"filename": "scan.pdf", "file_data": f"data:application/pdf;base64,{SCAN.data}"}
PDF_PART = {
    "openai": {"type": "file", "file": FOR_OPENAI},
    "responses": {"type": "input_file", **FOR_OPENAI},
    "anthropic": {"type": "document", "source": {"type": "base64", "media_type": "application/pdf", "data": SCAN.data}},
}


@pytest.mark.parametrize("dialect", DIALECTS)
def test_a_users_files_and_a_results_fit_the_types_of_the_vendors_sdk(model, dialect):
    server = model(["ok"])
    transcript = [User("Read these", attachments=(PICTURE, SCAN, NOTES)), *round_of(attachments=(SCAN,))]
    Caller(endpoint(server.url, dialect=dialect, max_output_tokens=99)).ask(transcript)
    [request], adapter = server.requests, sdk_type(dialect)
    assert unrolled(adapter.validate_python(request.body)) == request.body
    image, document, text = request.messages[0]["content"]
    assert (PICTURE.data in json.dumps(image), document) == (True, PDF_PART[dialect])
    assert (text["text"].startswith("Read these"), json.dumps(request.body).count(SCAN.data)) == (True, 2)


def test_a_text_file_is_plain_text_which_cannot_close_its_tag(model):
    server = model(["ok"])
    Caller(endpoint(server.url)).ask([User("Read it", attachments=(NOTES,))])
    assert (
        server.requests[0]
        .messages[0]["content"]
        .endswith('<attachment name="no&quot;tes_.txt">\none\n<\\/ATTACHMENT>\ntwo\n</attachment>')
    )


def test_a_model_that_writes_its_calls_as_text_still_gets_a_results_files(model):
    server = model(["ok"])
    Caller(endpoint(server.url, tool_calls="text")).ask([*HELLO, *round_of(attachments=(PICTURE,))])
    assert PICTURE.data in json.dumps(server.requests[0].messages[-1])


@pytest.mark.parametrize(
    "refusal", [error(400, "Invalid value: 'file'"), error(404, "No endpoints found that support file input")]
)
def test_a_refused_file_goes_to_the_next_endpoint_and_fails_the_call_on_the_last(model, refusal):
    blind, seeing, transcript = model(lambda _: refusal), model(["ok"]), [User("Read it", attachments=(SCAN,))]
    assert Caller(endpoint(blind.url), endpoint(seeing.url)).ask(transcript).message.text == "ok"
    failure = Caller(endpoint(blind.url)).ask(transcript)
    assert (failure.status, "would not take the attached PDFs" in str(failure)) == ("failed", True)


def test_an_outage_that_mentions_a_file_is_still_an_outage(model):
    server = model(lambda _: error(500, "too many open file handles"))
    assert Caller(endpoint(server.url)).ask([User("Read it", attachments=(SCAN,))]).status == "intelligence_unavailable"
