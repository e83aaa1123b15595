"""Sees whether vcrpy has patched the HTTP clients for a cassette. It never imports vcrpy."""

import sys


def cassette_in_place() -> str | None:
    """Return the path of the vcrpy cassette that would answer a request now, if there is one."""
    patch = sys.modules.get("vcr.patch")
    if patch is None:
        return None
    # Each cassette puts a class here whose name is that of its base, and then the cassette's path.
    connection = sys.modules["http.client"].HTTPConnection
    for base in connection.__bases__:
        if base.__module__.startswith("vcr."):
            return str(connection.__name__.removeprefix(base.__name__))
    # Later versions can be told to leave that client alone, and keep a list of their cassettes.
    owners = getattr(getattr(patch, "_bindings", None), "owners", {})
    for bindings in list(owners.values()):
        for binding in bindings:
            if "httplib" in getattr(binding.cassette, "skip_patchers", ()):
                return str(binding.cassette._path)
    return None
