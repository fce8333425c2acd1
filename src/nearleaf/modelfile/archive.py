"""The container: a zip file of `model.json` and one npy member per array. It holds no code."""

import json
import math
import struct
import zipfile
from collections.abc import Callable, Mapping, Set
from functools import partial
from typing import IO, Any

import numpy as np
from numpy.lib import format as npy

from nearleaf.data.frames import is_dask_collection
from nearleaf.errors import InputError
from nearleaf.modelfile.streams import PathOrFile, open_for_writing

JSON_MEMBER = "model.json"
MEMBER_HEADER_BYTES, EXTRA_HEADER_BYTES, ZIP64_FIELD_BYTES = 30, 4, 20
PADDING_FIELD_ID = 0x4E4C  # zip readers skip an extra field that they do not know
ALIGNMENT = 64  # a cache line; the npy header is a multiple of it
ARRAY_TYPE_CODES = "biufUSMm"  # NumPy would pickle an array of objects, so those go into the JSON

_HEADER_READERS = {(1, 0): npy.read_array_header_1_0, (2, 0): npy.read_array_header_2_0}


def write_archive(contents: Any, destination: PathOrFile) -> None:
    """Write `contents`, atomically if to a path. Equal contents give identical bytes."""
    arrays: dict[str, np.ndarray] = {}
    text = json.dumps(_encode_value(contents, "", arrays), allow_nan=False, indent=1)
    with open_for_writing(destination) as file, zipfile.ZipFile(file, "w") as archive:
        archive.writestr(zipfile.ZipInfo(JSON_MEMBER), text)
        for name, array in arrays.items():
            with archive.open(_make_aligned_member(name, archive.start_dir), "w", force_zip64=True) as member:
                _write_array(member, array)


def _make_aligned_member(name: str, header_offset: int) -> zipfile.ZipInfo:
    """Pad the member's header with an extra field, so that its array is aligned when the file is memory-mapped."""
    info = zipfile.ZipInfo(name)
    padding = -(header_offset + MEMBER_HEADER_BYTES + len(name) + EXTRA_HEADER_BYTES + ZIP64_FIELD_BYTES) % ALIGNMENT
    info.extra = struct.pack("<HH", PADDING_FIELD_ID, padding) + bytes(padding)
    return info


def read_archive(archive: zipfile.ZipFile, file_size: int, memory_map: bool = False) -> Any:
    """Return the contents. Members are uncompressed and read once, so memory use is proportional to `file_size`.

    If `memory_map`, arrays stay on disk until they are used, and their checksums are not verified.
    """
    unread = {info.filename: info for info in archive.infolist()}
    is_compressed = any(info.compress_type != zipfile.ZIP_STORED for info in unread.values())
    if is_compressed or sum(info.file_size for info in unread.values()) > file_size:
        raise InputError("It was recompressed, or its members have invalid sizes.")
    return json.loads(
        archive.read(unread.pop(JSON_MEMBER)),
        object_hook=partial(_decode_object, lambda name: _read_array(archive, unread.pop(name), memory_map)),
    )


def _encode_value(value: Any, key_path: str, arrays: dict[str, np.ndarray]) -> Any:
    """Return `value` as JSON data. A non-JSON type becomes an object with one $ key; arrays are added to `arrays`."""
    if isinstance(value, np.generic):
        value = value.item()
    if isinstance(value, float) and not math.isfinite(value):
        return {"$float": str(value)}
    if value is None or isinstance(value, bool | int | float | str):
        return value
    if isinstance(value, list | tuple | range | Set):
        return [_encode_value(element, key_path, arrays) for element in value]
    if isinstance(value, Mapping):
        if all(isinstance(key, str) and not key.startswith("$") for key in value):
            return {
                key: _encode_value(element, f"{key_path}.{key}" if key_path else key, arrays)
                for key, element in value.items()
            }
        return {"$pairs": _encode_value(list(value.items()), key_path, arrays)}
    if hasattr(value, "__array__"):
        array = value if is_dask_collection(value) else np.asarray(value)
        if array.dtype.kind not in ARRAY_TYPE_CODES:
            return {"$objects": _encode_value(array.tolist(), key_path, arrays)}
        arrays[name := f"{len(arrays)}.npy"] = array
        return {"$array": name}
    description = "a function" if callable(value) else f"a {type(value).__name__}"
    raise InputError(
        f"Cannot save this model: {key_path} holds {description}, and a model file holds only numbers and text. "
        "Use a named option or plain values, or keep the estimator with pickle."
    )


def _write_array(member: IO[bytes], array: Any) -> None:
    """Write `array` in npy format. A Dask array is streamed one block at a time."""
    if isinstance(array, np.ndarray):
        npy.write_array(member, array, allow_pickle=False)
        return
    header = {"descr": npy.dtype_to_descr(array.dtype), "fortran_order": False, "shape": array.shape}
    npy.write_array_header_1_0(member, header)
    for block in array.blocks:
        member.write(np.ascontiguousarray(block.compute(), array.dtype).data)


def _decode_object(read_array: Callable[[str], np.ndarray], encoded: dict[str, Any]) -> Any:
    match encoded:
        case {"$float": text}:
            return float(text)
        case {"$pairs": pairs}:
            return dict(pairs)
        case {"$objects": objects}:
            return np.array(objects, object)
        case {"$array": name}:
            return read_array(name)
    return encoded


def _read_array(archive: zipfile.ZipFile, info: zipfile.ZipInfo, memory_map: bool) -> np.ndarray:
    with archive.open(info) as member:
        shape, is_fortran_order, dtype = _HEADER_READERS[npy.read_magic(member)](member)
        data_bytes = info.file_size - member.tell()
        if dtype.kind not in ARRAY_TYPE_CODES or not dtype.itemsize or math.prod(shape) * dtype.itemsize != data_bytes:
            raise InputError("An array has an invalid size or dtype.")
        start = _find_data_offset(archive, info) + member.tell() if memory_map else 0
        if memory_map and data_bytes and dtype.isnative:
            file: Any = archive.fp
            return np.asarray(np.memmap(file, dtype, "r", start, shape, "F" if is_fortran_order else "C"))
        member.seek(0)
        return npy.read_array(member, allow_pickle=False).astype(dtype.newbyteorder("="), copy=False)


def _find_data_offset(archive: zipfile.ZipFile, info: zipfile.ZipInfo) -> int:
    """Return the file offset of a member's data. Its header ends with the lengths of the two fields that follow."""
    assert archive.fp is not None
    archive.fp.seek(info.header_offset + MEMBER_HEADER_BYTES - 4)
    return info.header_offset + MEMBER_HEADER_BYTES + sum(struct.unpack("<HH", archive.fp.read(4)))
