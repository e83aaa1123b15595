"""A span's attributes by their dotted names, however the export nests or flattens them."""

from typing import Any

from harness.providers.values import Json, objects
from harness.traces.formats.content.values import decoded, whole_number

_LONGEST_NAME = 5  # in words


def flattened(attributes: Json, levels: int = _LONGEST_NAME) -> Json:
    """Return attributes with the members of each nested object added under their dotted names."""
    flat = dict(attributes)
    for name, value in attributes.items():
        if type(value) is dict and levels:
            for inner, item in flattened(value, levels - 1).items():
                flat.setdefault(f"{name}.{inner}", item)
    return flat


def under(attributes: Json, prefix: str) -> Json:
    """Return the attributes whose names begin with a prefix, without it."""
    return {name[len(prefix) :]: value for name, value in attributes.items() if name.startswith(prefix)}


def numbered(attributes: Json, name: str) -> list[Json]:
    """Return the attributes of each item of a list, which is nested or is spelled `name.0.field`."""
    nested = objects(decoded(attributes.get(name)))
    if nested:
        return [flattened(item) for item in nested]
    items: dict[int, dict[str, Any]] = {}
    for rest, value in under(attributes, f"{name}.").items():
        digits, _, field = rest.partition(".")
        index = whole_number(digits)
        if index is not None:
            items.setdefault(index, {})[field] = value
    return [items[index] for index in sorted(items)]
