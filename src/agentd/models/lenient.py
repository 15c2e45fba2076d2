"""Reading a provider's JSON, in which a surrogate pair can be split between two chunks."""

import json

from agentd.base.text import well_formed
from agentd.base.values import MAX_DEPTH, Json, check_depth


def loads(text: str) -> Json:
    """JSON, or else the text. Unlike `parse_json`, this takes half of a surrogate pair."""
    try:
        value = json.loads(text)
        if text.count("{") + text.count("[") > MAX_DEPTH:  # Few events of a stream have so many.
            check_depth(value)
    except (ValueError, RecursionError):
        return text
    return value


def encodable(value: Json) -> Json:
    """The value with stray halves replaced. All that is kept of a reply passes here or `well_formed`."""
    return json.loads(well_formed(json.dumps(value, ensure_ascii=False)))
