"""Validate raw settings against the schema, with errors that name the key and the fix."""

import re
from typing import Any

import msgspec
from msgspec import inspect

from comove_monitor.config.schema import Config, MarketConfig
from comove_monitor.config.values import suggest_name


class SchemaError(Exception):
    """The value at `location`, such as `markets[0].top`, does not match the schema."""

    def __init__(self, error: msgspec.ValidationError) -> None:
        super().__init__(error)
        # msgspec reports the location and the cause only in its message.
        self._cause, _, location = str(error).partition(" - at `$.")
        self.location = location.rstrip("`")
        self.keys = re.findall(r"[a-z_]+", self.location)

    def format_message(self, subject: str) -> str:
        """Describe the error. `subject` is the user's name for `location`: a key or a flag."""
        expected = _get_type_info(self.keys)
        unknown_key = re.search(r"unknown field `(.*)`", self._cause)
        if unknown_key and isinstance(expected, inspect.StructType):
            return _describe_unknown_key(unknown_key[1], subject, expected)
        invalid_value = re.search(r"value '(.*)'", self._cause)
        if invalid_value and isinstance(expected, inspect.LiteralType):
            choices = [str(choice) for choice in expected.values]
            suggestion = suggest_name(invalid_value[1].lower(), choices)
            return (
                f"{subject} cannot be {invalid_value[1]!r}; did you mean {suggestion}? "
                f"({', '.join(choices)})"
            )
        cause = self._cause[0].lower() + self._cause[1:].replace(" | null", "")
        return f"{subject or 'the file'}: {cause}"


def validate_config(raw_config: dict[str, Any]) -> Config:
    """Convert `raw_config` to a `Config`, or raise `SchemaError`."""
    try:
        return msgspec.convert(raw_config, Config)
    except msgspec.ValidationError as error:
        raise SchemaError(error) from None


def _describe_unknown_key(key: str, section: str, section_type: inspect.StructType) -> str:
    if not section and key in MarketConfig.__struct_fields__:
        return f"{key} is a setting of a market; put it below a line [[markets]]"
    if section and key in Config.__struct_fields__:
        return f"{key} is not a setting of {section}; put it at the top of the file"
    names = [field.name for field in section_type.fields]
    location = f" in {section}" if section else ""
    choices = f" ({', '.join(names)})" if section.startswith("rules") else ""
    return f"unknown key {key}{location}; did you mean {suggest_name(key.lower(), names)}?{choices}"


def _get_type_info(keys: list[str]) -> inspect.Type:
    type_info: inspect.Type = inspect.type_info(Config)
    for key in keys:
        if not isinstance(type_info, inspect.StructType):
            break
        type_info = next(field.type for field in type_info.fields if field.name == key)
        if isinstance(type_info, inspect.UnionType):
            type_info = type_info.types[0]
        if isinstance(type_info, inspect.ListType):
            type_info = type_info.item_type
    return type_info
