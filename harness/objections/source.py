"""A project's Python as it is written, on the disk or at a commit. Nothing here runs it."""

import ast
import functools
import posixpath
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from pathlib import PurePosixPath
from typing import NamedTuple

from harness.objections.essentials import essentials
from harness.objections.scopes import dotted_name, names_read_by, names_set_by

Place = tuple[str, str]  # a file, and a name that it defines


class Code(NamedTuple):
    """An expression or a statement, and the file that gives its names their meaning."""

    file: str
    node: ast.AST

    @property
    def places(self) -> set[Place]:
        """What it defines."""
        return {(self.file, name) for name in names_set_by(self.node)}


@functools.cache
def names_in(code: Code) -> list[str]:
    """Return the names that some code reads, in an order that its text alone decides."""
    return sorted(names_read_by(code.node))


class Meaning(NamedTuple):
    """What a name stands for."""

    definitions: list[Code]  # the project's top-level statements that make it
    libraries: set[str]  # what it is called outside the project, such as `re.search`


class _Import(NamedTuple):
    module: str
    level: int  # the dots before it
    name: str | None  # None: the module itself


class _Module:
    """What one file binds at its top level, and all that it imports."""

    def __init__(self, tree: ast.Module) -> None:
        self.statements = tree.body
        self.bound: dict[str, list[ast.stmt]] = defaultdict(list)
        self.imported: dict[str, list[_Import]] = defaultdict(list)
        for statement in tree.body:
            for name in names_set_by(statement):
                self.bound[name].append(statement)
        for node in ast.walk(tree):
            if isinstance(node, ast.ImportFrom):
                for alias in node.names:
                    source = _Import(node.module or "", node.level, alias.name)
                    self.imported[alias.asname or alias.name].append(source)
            elif isinstance(node, ast.Import):
                for alias in node.names:
                    module = alias.name if alias.asname else alias.name.partition(".")[0]
                    self.imported[alias.asname or module].append(_Import(module, 0, None))


class ProjectSource:
    """Finds what names stand for, through the project's own imports. A library's code is not read."""

    def __init__(self, read: Callable[[str], bytes | None], import_folders: Sequence[str]) -> None:
        self._read, self._import_folders = read, import_folders
        self._modules: dict[str, _Module | None] = {}
        self._meanings: dict[Place, Meaning] = {}

    def statements(self, file: str) -> list[Code]:
        """Return a file's top-level statements."""
        module = self._module(file)
        return [Code(file, statement) for statement in module.statements] if module else []

    def definitions(self, file: str, dotted: str) -> list[Code]:
        """Return the top-level statements that make what a file calls `name` or `module.name`."""
        return self.meaning(file, dotted).definitions

    def meaning(self, file: str, dotted: str) -> Meaning:
        """Return what a file's `name` or `module.name` stands for."""
        if (file, dotted) not in self._meanings:
            found = list(self._definitions(file, dotted, set()))
            definitions = [each for each in found if isinstance(each, Code)]
            libraries = {each for each in found if isinstance(each, str)}
            self._meanings[file, dotted] = Meaning(definitions, libraries)
        return self._meanings[file, dotted]

    def with_all_it_uses(self, start: Iterable[Code], but_for: Collection[Place] = ()) -> list[Code]:
        """Return some code, and the definition of each name in it or in one of those, but for some names."""
        found = dict.fromkeys(start)
        waiting = list(found)
        while waiting:
            for definition in self._directly_used_by(waiting.pop()):
                if definition not in found and not (but_for and definition.places.intersection(but_for)):
                    found[definition] = None
                    waiting.append(definition)
        return list(found)

    def _directly_used_by(self, code: Code) -> list[Code]:
        return [each for name in names_in(code) for each in self.definitions(code.file, name)]

    def _definitions(self, file: str, dotted: str, seen: set[tuple[str, str]]) -> Iterator[Code | str]:
        """Yield a name's definitions, and its full name where it comes from a library."""
        module = self._module(file)
        if module is None or not dotted or (file, dotted) in seen:
            return
        seen.add((file, dotted))
        name, _, rest = dotted.partition(".")
        for statement in module.bound.get(name, ()):
            yield self._narrowed(Code(file, statement), rest.partition(".")[0], seen)
        imports = module.imported.get(name, [])
        if name not in module.bound and not imports:
            imports = [star._replace(name=name) for star in module.imported.get("*", ())]
        for each in imports:
            parts = ".".join(filter(None, [each.module, each.name, rest])).split(".")
            places = list(self._imported_places(file, each, parts))
            if not places:
                yield ".".join(parts)
            for other, inner in places:
                yield from self._definitions(other, inner, seen)

    def _imported_places(self, file: str, imported: _Import, parts: list[str]) -> Iterator[Place]:
        """Yield each file of the project that an imported name may be in, with its name there."""
        if parts[0] == "harness" and not imported.level:  # a library too, also in our own repository
            return
        named = imported.module.count(".") + 1 if imported.module else 0
        for length in range(named, len(parts)):  # what follows the module's name may be a module too
            for other in self._files_for(file, parts[:length], imported.level):
                if self._module(other) is not None:
                    yield other, ".".join(parts[length:])

    def _narrowed(self, code: Code, attribute: str, seen: set[tuple[str, str]]) -> Code:
        """Return the meant member of a class, or of `settings = Settings()`, if it stands alone."""
        made = getattr(code.node, "value", None)
        if attribute and isinstance(made, ast.Call) and not (made.args or made.keywords):
            meant = self._definitions(code.file, f"{dotted_name(made.func)}.{attribute}", seen)
            found = [each for each in meant if isinstance(each, Code)]
            if len(found) == 1 and attribute in names_set_by(found[0].node):
                return found[0]
        return Code(code.file, _member(code.node, attribute))

    def _module(self, file: str) -> _Module | None:
        if file not in self._modules:
            content = self._read(file)
            self._modules[file] = None if content is None else _parsed(content)
        return self._modules[file]

    def _files_for(self, importer: str, module: list[str], level: int) -> Iterator[str]:
        """Yield where a module may be: beside its importer, above it, or where this run imported from."""
        folders = [folder.as_posix() for folder in PurePosixPath(importer).parents]
        if level:
            folders = folders[level - 1 : level]
        elif module:
            folders += self._import_folders
        else:
            return
        for folder in folders:
            path = posixpath.normpath(posixpath.join(folder, *module))
            yield posixpath.normpath(f"{path}/__init__.py")
            if module:
                yield f"{path}.py"


@functools.cache
def _parsed(content: bytes) -> _Module | None:
    """Return a file's module, or None if it is not Python. Most files are the same on both sides."""
    try:
        return _Module(essentials(content))
    except (SyntaxError, ValueError):
        return None


def _member(statement: ast.AST, name: str) -> ast.AST:
    """Return the one member of a class that is meant, where that stands without the others."""
    if not isinstance(statement, ast.ClassDef):
        return statement
    members = [each for each in statement.body if name in names_set_by(each)]
    others = {"self", "cls", *(name for each in statement.body for name in names_set_by(each))} - {name}
    if len(members) != 1 or any(getattr(node, "id", None) in others for node in ast.walk(members[0])):
        return statement
    return members[0]
