"""Why a model call failed, and so what to do next."""

import re
from collections.abc import Mapping, Sequence
from typing import Literal

from agentd.base.messages import PDF, Message, attached_to
from agentd.base.retry_after import retry_after
from agentd.base.text import clip, well_formed
from agentd.base.values import Json, as_text
from agentd.models.lenient import encodable

Kind = Literal[
    "unreachable",  # Try again, for a short while.
    "busy",  # Try again. It is overloaded or limits the rate, whatever the request.
    "transient",  # Try again. It broke down, perhaps because of this request.
    "garbled",  # Try again, but do not wait for it: it is up, and its reply could not be used.
    "account",  # Try another endpoint, until a person has mended the key or the credit.
    "unusable",  # Try another endpoint.
    "rejected",  # The request is at fault, though another endpoint may take it.
    "overflow",  # The request is too long for the model.
    "oversize",  # It has too many bytes or images, which says nothing of the model's window.
    "filtered",  # The provider refuses the content.
]

SMALLEST_WINDOW = 256

_KINDS: dict[int, Kind] = {
    400: "rejected",
    401: "account",
    402: "account",
    403: "account",
    408: "transient",
    409: "transient",
    413: "oversize",
    422: "rejected",
    429: "busy",
    503: "busy",
    529: "busy",
}
_STATUSES = {
    "invalid_request_error": 400,
    "invalid_prompt": 400,
    "authentication_error": 401,
    "billing_error": 402,
    "permission_error": 403,
    "data_residency_mismatch": 403,
    "not_found_error": 404,
    "request_too_large": 413,
    "rate_limit_error": 429,
    "rate_limit_exceeded": 429,
    "server_is_overloaded": 503,
    "overloaded_error": 529,
}
"""What an error inside a 200 stands for, by its code or its type. Any other is a 500."""
_FILTER_CODES = r"content_filter|\w*policy_violation|bio_policy|cyber_policy"
_FLAGGED = r'flagged as potentially violating|"flagged_input"'  # OpenAI and OpenRouter, under codes that say less.
_BAD_GENERATION_CODES = "tool_use_failed", "json_validate_failed", "output_parse_failed"
"""Groq blames the request, with a 400, for what its model wrote."""
_NO_ACCOUNT = (
    r"insufficient_quota|credit_balance_exhausted|(?:spend|usage)_limit_(?:exceeded|reached)"  # OpenAI and Anthropic
    r"|credit balance is too low|api usage limits"  # Anthropic
    r"|used all available credits|spending (?:limit|cap)"  # xAI and Gemini
    r"|api key not valid|valid api key"
)
"""Each comes with a status that would have it retried, or blamed on the request."""
NO_CACHING = "did not allow prompt caching"
"""Bedrock refuses cache marks with a 403, as if the key were at fault."""
_OVERFLOWS = [
    r"context size \((\d+)",  # llama.cpp
    r"maximum (?:context|prompt|model) length (?:is|of) (\d+)",  # OpenAI, OpenRouter, vLLM, DeepSeek and xAI
    r"context length is only (\d+)",  # vLLM
    r"tokens > (\d+) maximum",  # Anthropic
    r"context limit: \d+ \+ \d+ > (\d+)",  # Anthropic
    r"maximum number of tokens allowed \(?(\d+)",  # Gemini
    r"model with (\d+) maximum context length",  # Mistral
    r"exceed the configured limit of (\d+)",  # OpenAI
    r"context_length_exceeded|exceed_context_size|exceeds? the (?:available |model's )?context|context size has been",
    r"(?:prompt|input) is too long|reduce the length of the messages|greater than the context length",
    r"no user query found",  # Ollama, once it has cut the instruction off by itself.
]
"""With a group, one also gives the window."""
_OVERSIZE = r"too (?:many images|much media)|tokens must be reduced"
"""The last is OpenAI's 429 for a request that is over a whole minute's allowance, which no wait helps."""
_AMOUNT = r"([0-9]{1,6}(?:\.[0-9]+)?) ?(ms|milliseconds?|h(?:ours?)?|m(?:in(?:ute)?s?)?|s(?:ec(?:ond)?s?)?)(?![a-z])"
_SECONDS = {"h": 3600, "m": 60, "s": 1, "ms": 0.001, "mil": 0.001}
"""In a unit, by how its name begins."""
_WAIT = rf"(?:try again|retry) (?:in|after)(?: ?{_AMOUNT}){{1,3}}"
"""Gemini sends no `Retry-After`, and an error inside a stream cannot."""
_ADVICE = {
    r"reasoning_effort.*/v1/responses": "Set intelligence.dialect to responses.",
    r"no user query found": "If this is Ollama, raise OLLAMA_CONTEXT_LENGTH.",
}
_NO_FILES = (
    r"image|multi-?modal|\bvision\b|\bpdf|\bfile(?:\b|_)|document|content.{0,3} must be a string|content.{0,9}type"
)
"""How a refusal of an image or a PDF is worded. llama.cpp gives one as a 500, which would be waited out."""
_LONGEST_EVIDENCE = 4000


class ModelError(Exception):
    """`evidence` is what the provider said, if that may show how to change the request."""

    status: int | None = None

    def __init__(
        self, kind: Kind, message: str, retry_after: float | None = None, window: int | None = None, evidence: str = ""
    ) -> None:
        super().__init__(well_formed(message))
        self.kind = kind
        self.retry_after = retry_after
        self.window = window
        self.evidence = evidence


def broke_off(reason: str) -> ModelError:
    return ModelError("transient", f"the reply broke off ({clip(reason, 200)})")


def refusal_of_files(error: ModelError, transcript: Sequence[Message]) -> ModelError | None:
    """The error in plain words, if the model would not take the transcript's images or PDFs."""
    files = (file for message in transcript for file in attached_to(message) if not file.is_text)
    kinds = sorted({"PDFs" if file.media_type == PDF else "images" for file in files})
    if not (kinds and _says(error.evidence, _NO_FILES)):
        return None
    if error.kind not in ("rejected", "unusable") and not _says(error.evidence, "support"):
        return None
    return ModelError(
        "rejected", f"the model would not take the attached {' or '.join(kinds)} ({error}). Use one that can"
    )


def from_body(body: Json, status: int | None = None, headers: Mapping[str, str] | None = None) -> ModelError:
    """Classifies an error body. Inside a 200 there is no `status`, and the error's own code decides."""
    error = encodable(body[0] if isinstance(body, list) and body else body)
    if isinstance(error, dict):
        error = error.get("error") or error
    details, headers = error if isinstance(error, dict) else {}, headers or {}
    code, message, evidence = str(details.get("code")), _message(error), as_text(error)[:_LONGEST_EVIDENCE]
    if code in _BAD_GENERATION_CODES:  # Before all else, since the body quotes the model.
        return ModelError("garbled", f"the model wrote what the endpoint could not use ({code})")
    if re.fullmatch(_FILTER_CODES, code) or _says(evidence, _FLAGGED):
        return ModelError("filtered", message)
    label = f"HTTP {status}" if status else "an error in the reply"
    advice = (text for sign, text in _ADVICE.items() if _says(evidence, sign))
    message = " ".join([f"{label}: {message}" if message else label, *advice])
    status = status or _status_of(code, str(details.get("type")))
    kind = _KINDS.get(status, "transient" if status >= 500 else "unusable")
    wait, should_retry = retry_after(headers) or _wait_named_in(evidence), headers.get("x-should-retry")
    if _says(evidence, _NO_ACCOUNT):
        kind = "account"
    elif status == 402 and wait:  # OpenRouter, while requests in flight take up the credit.
        kind = "busy"
    elif should_retry == "true" and kind != "busy":
        kind = "transient"
    elif should_retry == "false" and kind in ("busy", "transient"):
        kind = "unusable"
    if _says(evidence, _OVERSIZE):
        return ModelError("oversize", message)
    if _says(evidence, NO_CACHING):
        return ModelError("rejected", message, evidence=evidence)
    if status in (401, 402, 403, 429):
        return ModelError(kind, message, wait)
    if overflow := next(filter(None, (_says(evidence, sign) for sign in _OVERFLOWS)), None):
        window = int(overflow[1]) if overflow.groups() else 0
        return ModelError("overflow", message, window=window if SMALLEST_WINDOW <= window < 2**40 else None)
    is_page = not details and status > 500  # A proxy's own page, which may hold any word.
    return ModelError(kind, message, wait, evidence="" if is_page else evidence)


def _says(evidence: str, sign: str) -> re.Match[str] | None:
    return re.search(sign, evidence, re.IGNORECASE | re.ASCII)


def _message(error: Json) -> str:
    match error:
        case {"message": str(message), "metadata": {"raw": str(raw)}}:  # OpenRouter's own message says next to nothing.
            return f"{message}: {raw}"
        case {"message": message} | {"Message": message} if message:
            return as_text(message).strip()
    return as_text(error).strip()


def _status_of(code: str, kind: str) -> int:
    if len(code) == 3 and code.isdecimal():
        return int(code)
    return _STATUSES.get(code) or _STATUSES.get(kind) or (400 if "image" in code else 500)


def _wait_named_in(evidence: str) -> float | None:
    if not (found := _says(evidence, _WAIT)):
        return None
    amounts = re.findall(_AMOUNT, found[0].lower())
    return sum(float(number) * _SECONDS.get(unit[:3], _SECONDS[unit[0]]) for number, unit in amounts)
