"""Parse and format the values in a `where` table, and the text cells that they are compared with."""

import json
import math
import re
import unicodedata
from contextlib import suppress
from datetime import UTC, date, datetime, timedelta
from numbers import Integral, Real

import numpy as np

from .durations import duration_seconds
from .errors import SensorRobustError

type FilterValue = int | float | str | datetime

_NUMBER_PATTERN = re.compile(r"[+-]?(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:[eE][+-]?[0-9]+)?")
_INTEGER_PATTERN = re.compile(r"[+-]?[0-9]{1,100}")
_DATE_PATTERN = re.compile(r"[0-9]{4}-[0-9]{2}-[0-9]{2}(?:$|[T ][0-9]{2})")
_NUMBER_BY_BOOLEAN = {"false": 0, "true": 1}


def parse_value(value: object, key: str) -> FilterValue:
    """Return the same value for all spellings of `value`. `key` names it in errors."""
    parsed_value = _convert_value(value)
    if parsed_value is None:
        raise SensorRobustError(
            f"`{key}` must be a finite number, a boolean, a timestamp or non-empty text, got {value!r}. A missing "
            "cell matches no value."
        )
    return parsed_value


def _convert_value(value: object) -> FilterValue | None:
    if isinstance(value, np.datetime64 | np.timedelta64):
        value = value.astype(f"{value.dtype.kind}8[us]").item()
    if isinstance(value, timedelta):
        value = value.total_seconds()
    if isinstance(value, Integral | np.bool_):
        return int(value)
    if isinstance(value, Real):
        return _normalise_number(float(str(value) if isinstance(value, np.floating) else value))
    if isinstance(value, date):
        return parse_timestamp(value.isoformat())
    if isinstance(value, str):
        text = unicodedata.normalize("NFC", value.strip())
        return parse_timestamp(text) or text or None
    return None


def parse_quantity(value: FilterValue, key: str) -> int | float | datetime:
    """Return `value` as a number or a timestamp. A duration such as "2h" becomes seconds."""
    if not isinstance(value, str):
        return value
    number = parse_number(value)
    if number is None:
        with suppress(SensorRobustError):
            number = _normalise_number(duration_seconds(value, key, allow_zero=True))
    if number is None:
        raise SensorRobustError(
            f'`{key}` must be a number, a timestamp such as 2020-01-23T00:00:00 or a duration such as "2h", got '
            f"{value!r}."
        )
    return number


def parse_number(text: str) -> int | float | None:
    """Return the number that `text` spells, or None. "false" and "true" are 0 and 1."""
    if _INTEGER_PATTERN.fullmatch(text):
        return int(text)  # A serial number may have more digits than a float.
    if _NUMBER_PATTERN.fullmatch(text):
        return _normalise_number(float(text))
    return _NUMBER_BY_BOOLEAN.get(text.casefold())


def parse_timestamp(text: str) -> datetime | None:
    """Return the ISO 8601 timestamp that `text` spells, or None. One with a UTC offset is converted to UTC."""
    if _DATE_PATTERN.match(text):
        with suppress(ValueError, OverflowError):
            timestamp = datetime.fromisoformat(text)
            return timestamp.astimezone(UTC) if timestamp.tzinfo else timestamp
    return None


def normalise_label(text: str) -> str:
    """Return "3" for "3.0" and "1" for "True". Identifiers such as "007" and "4065E0" are unchanged."""
    number = parse_number(text)
    if number is None or re.fullmatch(r"-?[0-9]+(?:[eE][0-9]+)?", text):
        return text
    return str(number)


def format_value(value: FilterValue) -> str:
    """Format `value` as TOML."""
    if isinstance(value, datetime):
        return value.isoformat()
    return json.dumps(value, ensure_ascii=False)


def _normalise_number(number: float) -> int | float | None:
    if not math.isfinite(number):
        return None
    if number.is_integer() and abs(number) < 1e16:
        return int(number)
    return number
