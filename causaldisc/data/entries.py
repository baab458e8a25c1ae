"""The bytes of an entry of the cache: a checksum, a list in JSON, and the arrays and frames that it describes.

Nothing in them is ever run, as a pickle would be.
"""

import io
import zlib
from collections.abc import Sequence
from typing import Any

import numpy as np
import orjson
import polars as pl

from causaldisc.runtime.arrays import Array

Fields = Sequence[Any]  # each a flat array, a frame, or what JSON holds
_WORD = 4  # bytes, of the checksum and of the list's length
_OFFSET = 8  # bytes for each cell of text, which Polars leaves out of a frame's size
_ALIGNMENT = 16  # bytes; no type of array asks for more


def _described(value: Any) -> tuple[str, Any, memoryview]:
    """A field's kind, what else it takes to restore it, and its bytes."""
    if isinstance(value, pl.DataFrame):
        # The oldest layout holds just the rows' own text, and not the buffers that it was picked from.
        value.write_ipc_stream(stream := io.BytesIO(), compat_level=pl.CompatLevel.oldest())
        return "frame", None, stream.getbuffer()
    if not isinstance(value, np.ndarray):
        return "plain", value, memoryview(b"")
    if value.dtype == bool:
        return "mask", len(value), np.packbits(value).data
    return "array", value.dtype.str, np.ascontiguousarray(value).view(np.uint8).data


def _restored(kind: str, detail: Any, content: Array) -> Any:
    if kind == "frame":
        return pl.read_ipc_stream(content.tobytes())
    if kind == "mask":
        return np.unpackbits(content, count=detail).view(bool)
    return content.view(detail) if kind == "array" else detail


def _checksum(name: str, pieces: Sequence[bytes | memoryview]) -> bytes:
    """It covers the entry's name, so that no entry can pass for another."""
    checksum = zlib.crc32(name.encode())
    for piece in pieces:
        checksum = zlib.crc32(piece, checksum)
    return checksum.to_bytes(_WORD)


def size_of(fields: Fields) -> float:
    """About how many bytes an entry of these fields takes."""
    frames = (f.estimated_size() + _OFFSET * f.height * f.width for f in fields if isinstance(f, pl.DataFrame))
    return float(sum(frames) + sum(field.nbytes for field in fields if isinstance(field, np.ndarray)))


def packed(name: str, fields: Fields) -> list[bytes | memoryview]:
    """The pieces of the entry `name`, to be written in turn."""
    described = list(map(_described, fields))
    header = orjson.dumps([(kind, detail, len(content)) for kind, detail, content in described])
    pieces: list[bytes | memoryview] = [len(header).to_bytes(_WORD), header]
    end = 2 * _WORD + len(header)
    for *_, content in described:
        pieces += [bytes(-end % _ALIGNMENT), content]
        end += -end % _ALIGNMENT + len(content)
    return [_checksum(name, pieces), *pieces]


def unpacked(name: str, content: Array) -> Fields | None:
    """The fields in the bytes of the entry `name`; None if it is damaged."""
    if _checksum(name, [content[_WORD:].data]) != content[:_WORD].tobytes():
        return None
    fields, end = [], 2 * _WORD + int.from_bytes(content[_WORD : 2 * _WORD].tobytes())
    for kind, detail, size in orjson.loads(content[2 * _WORD : end].tobytes()):
        first = end + -end % _ALIGNMENT
        fields.append(_restored(kind, detail, content[first : (end := first + size)]))
    return fields
