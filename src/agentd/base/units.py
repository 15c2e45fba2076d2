"""Durations and sizes, as people write them."""

import re

_NUMBER = r"[0-9]{1,15}(?:\.[0-9]{1,15})?"
_SECONDS = {"ms": 0.001, "s": 1, "m": 60, "h": 3600, "d": 86400}
_DURATION_PART = rf"({_NUMBER}) ?(ms|s|m|h|d) ?"
_LONGEST = 36500 * 86400


def parse_duration(value: object) -> float:
    """Seconds, from `250ms`, `1h30m` or a bare number."""
    text = f"{value:f}" if isinstance(value, float) else str(value).strip()
    if re.fullmatch(_NUMBER, text):
        seconds = float(text)
    elif re.fullmatch(f"(?:{_DURATION_PART})+", text):
        seconds = sum(float(count) * _SECONDS[unit] for count, unit in re.findall(_DURATION_PART, text))
    else:
        raise ValueError(f"{value!r} is not a duration. Write it like 250ms, 30s, 5m, 1h30m or 2d.")
    if seconds > _LONGEST:
        raise ValueError(f"{value!r} is longer than the limit of 100 years.")
    return seconds


def parse_size(value: object) -> int:
    """Bytes, from `512MB`, `1.5GiB` or a bare number. Units are decimal unless they have an `i`."""
    match = re.fullmatch(rf"({_NUMBER}) ?(?:([kmgt])(i)?)?b?", str(value).strip().lower())
    if not match or ("." in match[1] and not match[2]):
        raise ValueError(f"{value!r} is not a size. Write it like 64KiB, 512MB, 2G or a number of bytes.")
    count, prefix, binary = match.groups()
    power = "kmgt".index(prefix) + 1 if prefix else 0
    return round(float(count) * (1024.0 if binary else 1000.0) ** power)


def show_duration(seconds: float) -> str:
    if seconds < 1:
        return f"{seconds * 1000:.0f}ms"
    if seconds < 60:
        return f"{seconds:.1f}".removesuffix(".0") + "s"
    minutes, rest = divmod(round(seconds), 60)
    hours, minutes = divmod(minutes, 60)
    parts = zip((*divmod(hours, 24), minutes, rest), "dhms", strict=True)
    return "".join(f"{count}{unit}" for count, unit in parts if count)


def show_size(size: float) -> str:
    """To one decimal place, but a quarter is exact: a limit of 3.75 MiB must not read as 3.8."""
    for unit in ("B", "KiB", "MiB"):
        if size < 1024:
            return f"{round(size, 1) if size % 0.25 else size:g} {unit}"
        size /= 1024
    return f"{size:.1f} GiB"


def show_cost(cost: float) -> str:
    """In the currency of the prices, whichever that is."""
    return f"{cost:,.2f}" if cost >= 1 else f"{cost:.4f}" if cost >= 0.001 or not cost else f"{cost:.6f}"
