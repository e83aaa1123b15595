"""Made-up secrets, built at run time so that no scanner takes them for real, and a search for them."""

import base64
import contextlib
import html
import json
import random
import re
import string
import zlib
from urllib.parse import unquote


def opaque(seed, length=32, alphabet=string.ascii_letters + string.digits):
    return "".join(random.Random(seed).choices(alphabet, k=length))


def jwt(claims, seed="signature"):
    parts = (base64.urlsafe_b64encode(json.dumps(each).encode()) for each in ({"alg": "HS256"}, claims))
    return ".".join([*(part.decode().rstrip("=") for part in parts), opaque(seed, 43)])


def readings(content, depth=4):
    """Yield all that someone could make of some bytes by undoing encodings."""
    text = content.decode(errors="replace")
    yield text
    if not depth:
        return
    plain = re.sub(r"\\u([0-9a-fA-F]{4})", lambda found: chr(int(found[1], 16)), text)
    plain = html.unescape(unquote(re.sub(r"\\([\\/\"])", r"\1", plain).replace("\\n", "")))
    if plain != text:
        yield from readings(plain.encode(errors="replace"), depth - 1)
    with contextlib.suppress(zlib.error):
        yield from readings(zlib.decompress(content, 47), depth - 1)
    for run in set(re.findall(r"[\w+/-]{16,}", text, re.ASCII)):
        for start in range(4):
            digits = run[start:]
            decoded = base64.urlsafe_b64decode(digits[: len(digits) - (len(digits) % 4 == 1)] + "==")
            yield from readings(decoded, min(depth - 1, 2))


def files_with(root, *secrets):
    """Return the files that we wrote under a project and from which one of the secrets can be read."""
    paths = [path for top in ("cassettes", "baselines", ".harness") for path in (root / top).rglob("*")]
    assert any(path.suffix == ".json" for path in paths)
    return [
        path.relative_to(root).as_posix()
        for path in paths
        if path.is_file() and any(s in text for text in readings(path.read_bytes()) for s in secrets)
    ]
