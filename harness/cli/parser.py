"""Reading a command's arguments, as its function's signature describes them."""

import argparse
import inspect
from collections.abc import Callable, Sequence
from dataclasses import KW_ONLY, dataclass
from types import UnionType
from typing import Any, Literal, Union, get_args, get_origin


@dataclass(frozen=True)
class Argument:
    """Marks a positional parameter, in `Annotated`."""

    metavar: str
    help: str | None = None


@dataclass(frozen=True)
class AfterDashes:
    """Marks the parameter that takes all the words after `--`, as they are, in `Annotated`."""

    metavar: str


@dataclass(frozen=True)
class Option:
    """Marks a named parameter, in `Annotated`. With no flag, `max_calls` is `--max-calls`."""

    flag: str | None = None
    _: KW_ONLY
    metavar: str | None = None
    help: str | None = None
    hidden: bool = False
    convert: Callable[[str], object] | None = None  # in place of the parameter's type
    alone: object = None  # its value when it is given with none, if it may be


def parse_arguments(command: Callable[..., None], name: str, words: Sequence[str]) -> dict[str, Any]:
    """Return the values of the command's parameters after the first. Bad usage exits with 2."""
    parser = argparse.ArgumentParser(name, description=inspect.getdoc(command), allow_abbrev=False)
    after_dashes = None
    for parameter in list(inspect.signature(command).parameters.values())[1:]:
        if isinstance(get_args(parameter.annotation)[1], AfterDashes):
            after_dashes = parameter
        else:
            _add(parser, parameter)
    if after_dashes:
        return _parse_up_to_dashes(parser, after_dashes, list(words))
    # Intermixed parsing, which lets an option stand between two positionals, loses a `--`.
    return vars(parser.parse_args(words) if "--" in words else parser.parse_intermixed_args(words))


def _parse_up_to_dashes(
    parser: argparse.ArgumentParser, parameter: inspect.Parameter, words: list[str]
) -> dict[str, Any]:
    """argparse would drop a second `--`, which belongs to the other program."""
    metavar = get_args(parameter.annotation)[1].metavar
    parser.usage = f"{parser.format_usage().removeprefix('usage: ').rstrip()} -- {metavar}..."
    if "--" not in words[:-1]:
        parser.parse_known_args(words[:2])  # for --help
        parser.error(f"give the {metavar} after --")
    dashes = words.index("--")
    return vars(parser.parse_args(words[:dashes])) | {parameter.name: words[dashes + 1 :]}


def _add(parser: argparse.ArgumentParser, parameter: inspect.Parameter) -> None:
    kind, mark = get_args(parameter.annotation)
    if get_origin(kind) in (Union, UnionType):  # with None
        kind = get_args(kind)[0]
    many, required = get_origin(kind) is list, parameter.default is parameter.empty
    kind = get_args(kind)[0] if many else kind
    settings: dict[str, Any] = {"help": mark.help, "default": None if required else parameter.default}
    if kind is bool:
        settings["action"] = "store_true"
    elif get_origin(kind) is Literal:
        settings["choices"] = get_args(kind)
    else:
        settings |= {"type": getattr(mark, "convert", None) or kind, "metavar": mark.metavar}
    if isinstance(mark, Argument):
        settings["nargs"] = ("+" if many else None) if required else ("*" if many else "?")
        if many and not required:
            settings["default"] = []  # before Python 3.12, None would make it required
        parser.add_argument(parameter.name, **settings)
        return
    if many:
        settings["action"] = "append"
    if mark.alone is not None:
        settings |= {"nargs": "?", "const": mark.alone}
    if mark.hidden:
        settings["help"] = argparse.SUPPRESS
    flag = mark.flag or f"--{parameter.name.replace('_', '-')}"
    parser.add_argument(flag, dest=parameter.name, required=required, **settings)
