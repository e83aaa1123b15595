"""Content encodings. A body is unpacked to be read and scrubbed, and packed again if that changed it."""

import contextlib
import hashlib
import importlib
import zlib
from collections.abc import Callable, Iterator, Sequence
from functools import cache, partial
from types import ModuleType
from typing import Any

from harness.errors import HarnessError

_RAW_DEFLATE = "raw deflate"  # what some servers send as deflate: the same, without its header
_WINDOW_BITS = {"gzip": 31, "x-gzip": 31, "deflate": 15, _RAW_DEFLATE: -15}
# The modules that clients use. An in-process client asks for a coding only when it has one of them.
_MODULES = {"br": ("brotli", "brotlicffi"), "zstd": ("compression.zstd", "backports.zstd", "zstandard")}
_PACKAGES = {"br": "brotli", "zstd": "zstandard"}
_STEP_BYTES = 64  # a library unpacks all that it is given at once, and brotli can grow a millionfold
_LARGEST_COMPRESSED = 2**16  # bytes. A larger body is only wrapped, since each replay packs it again


class TooLarge(Exception):
    """A body unpacks to more than its limit."""


def body_digest(body: bytes) -> str:
    """Return what ties packed bytes to the body that they hold."""
    return hashlib.sha256(body).hexdigest()[:12]


def is_available(coding: str) -> bool:
    """Return whether we can pack and unpack a coding here."""
    return coding in _WINDOW_BITS or _module(coding) is not None


def are_accepted(codings: Sequence[str], accept_encoding: str) -> bool:
    """Return whether a request's `Accept-Encoding` offers all of these codings."""
    offered = {coding_of(offer) for offer in accept_encoding.split(",")}
    return "*" in offered or all(coding.removeprefix("raw ") in offered for coding in codings)


def coding_of(offer: str) -> str:
    """Return the coding that an item of `Accept-Encoding` offers, or nothing if its weight is zero."""
    coding, _, weight = offer.lower().replace(" ", "").partition(";q=")
    if weight and not weight.strip("0."):
        return ""
    return coding


def codings_in(content_encoding: str) -> list[str]:
    """Return the codings that a header names. Servers also put there what is none, such as `utf-8`."""
    names = (name.strip() for name in content_encoding.lower().split(","))
    return [name for name in names if name in _WINDOW_BITS or name in _MODULES]


def unpack(content_encoding: str, pieces: Sequence[bytes], most_bytes: int) -> tuple[list[str], list[bytes]]:
    """Return the codings that were undone, in the order in which the server applied them, and the chunks.

    A body that is not what its header says is left as it is. One that is cut short or damaged gives what it
    holds up to there. Raises `TooLarge`, or `HarnessError` when a library is missing.
    """
    undone: list[str] = []
    chunks = list(pieces)
    for coding in reversed(codings_in(content_encoding)):
        packed = b"".join(chunks)
        if _is_text(packed):
            break
        if not is_available(coding):
            raise HarnessError(
                f"is packed with {coding}, so it cannot be searched for secrets. "
                f"Run `pip install {_PACKAGES[coding]}`, and record again"
            )
        if coding == "deflate" and not _has_zlib_header(packed):
            coding = _RAW_DEFLATE
        unpacked = _unpacked(coding, chunks, most_bytes, _STEP_BYTES)
        if not unpacked:
            break
        chunks = unpacked
        undone.insert(0, coding)
    return undone, chunks


def pack(codings: Sequence[str], chunks: Sequence[bytes], *, is_complete: bool) -> list[bytes]:
    """Return a packed piece for each chunk, from which a client gets that chunk at once."""
    pieces = list(chunks) or [b""]
    is_small = sum(map(len, pieces)) <= _LARGEST_COMPRESSED
    for coding in codings:
        if coding == "zstd" and len(pieces) == 1 and is_complete:
            pieces = [_module(coding).compress(pieces[0])]  # only so does the frame tell its size
            continue
        compress, flush, finish = _compressor(coding, is_small)
        *first, last = pieces
        pieces = [compress(piece) + flush() for piece in first]
        end = finish if is_complete else flush
        pieces.append(compress(last) + end())
    return pieces


@cache
def _module(coding: str) -> Any:
    """Return the first of a coding's libraries that is installed, or None."""
    for name in _MODULES.get(coding, ()):
        with contextlib.suppress(ImportError):
            return importlib.import_module(name)
    return None


def _is_text(body: bytes) -> bool:
    return b"\0" not in body and body.decode(errors="ignore").encode() == body


def _has_zlib_header(body: bytes) -> bool:
    return body[0] & 0x0F == zlib.DEFLATED and int.from_bytes(body[:2]) % 31 == 0


def _unpacked(coding: str, pieces: Sequence[bytes], most_bytes: int, step: int) -> list[bytes]:
    decompress, chunks, size = _Decompressor(coding), [], 0
    for piece in pieces:
        chunk, is_damaged = bytearray(), False
        for data in _slices(piece, step):
            try:
                chunk += decompress(data)
            except Exception:  # each library has an error of its own
                is_damaged = True
                break
            if size + len(chunk) > most_bytes:
                raise TooLarge
        if is_damaged and step > 1:  # what that last step held is lost, and may be a secret
            return _unpacked(coding, pieces, most_bytes, 1)
        size += len(chunk)
        if chunk:
            chunks.append(bytes(chunk))
        if is_damaged:
            break
    return chunks


def _slices(piece: bytes, step: int) -> Iterator[bytes]:
    for start in range(0, len(piece), step):
        yield piece[start : start + step]


class _Decompressor:
    """Unpacks one coding. gzip and zstd may go on with another member once one has ended."""

    def __init__(self, coding: str) -> None:
        self._coding = coding
        self._member = self._new_member()

    def _new_member(self) -> Any:
        if self._coding in _WINDOW_BITS:
            return zlib.decompressobj(_WINDOW_BITS[self._coding])
        module: ModuleType = _module(self._coding)
        if self._coding == "br":
            return module.Decompressor()
        if module.__name__ == "zstandard":
            return module.ZstdDecompressor().decompressobj()
        return module.ZstdDecompressor()

    def __call__(self, data: bytes) -> bytes:
        if self._coding == "br":
            return bytes(self._member.process(data))
        unpacked = b""
        while data:
            unpacked += self._member.decompress(data)
            if not self._member.eof:
                break
            data, self._member = self._member.unused_data, self._new_member()
        return unpacked


_Ending = Callable[[], bytes]


def _compressor(coding: str, is_small: bool) -> tuple[Callable[[bytes], bytes], _Ending, _Ending]:
    """Return the functions that compress a chunk, flush it, and end the stream."""
    if coding in _WINDOW_BITS:
        level = zlib.Z_DEFAULT_COMPRESSION if is_small else zlib.Z_NO_COMPRESSION
        deflater = zlib.compressobj(level, wbits=_WINDOW_BITS[coding])
        return deflater.compress, partial(deflater.flush, zlib.Z_SYNC_FLUSH), deflater.flush
    module = _module(coding)
    if coding == "br":
        compressor = module.Compressor(quality=1)
        return compressor.process, compressor.flush, compressor.finish
    if module.__name__ == "zstandard":
        compressor, block = module.ZstdCompressor().compressobj(), module.COMPRESSOBJ_FLUSH_BLOCK
    else:
        compressor, block = module.ZstdCompressor(), module.ZstdCompressor.FLUSH_BLOCK
    return compressor.compress, partial(compressor.flush, block), compressor.flush
