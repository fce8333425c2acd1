"""The compiled implementation of insertion.py. An Entry is [distance, row], as scalars or as one lane per slot."""

from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils

from nearleaf.kernels.simd.builders import INT32, INT64, mask_prefix, splat_value
from nearleaf.kernels.simd.codegen import ArrayValue, register_lowering
from nearleaf.kernels.simd.insertion import MAX_REGISTER_SLOTS, insert_entries, shift_and_insert
from nearleaf.kernels.simd.vector import LANES

Entry = list[Any]
_SHIFT_MASK = ir.VectorType(INT32, LANES)([*range(LANES - 1, 2 * LANES - 1)])


def _get_slot_pointers(arrays: list[ArrayValue], first: Any) -> Entry:
    """Return vector pointers to the LANES slots from `first`."""
    return [array.get_pointer(ir.VectorType(array.element, LANES), first) for array in arrays]


def _load_scalar_entry(builder: Any, arrays: list[ArrayValue], slot: Any) -> Entry:
    return _load_entry(builder, [array.get_pointer(array.element, slot) for array in arrays])


def _load_entry(builder: Any, pointers: Entry) -> Entry:
    return [builder.load(pointer, align=8) for pointer in pointers]


def _store_entry(builder: Any, entry: Entry, pointers: Entry) -> None:
    for field, pointer in zip(entry, pointers, strict=True):
        builder.store(field, pointer, align=8)


def _select_entry(builder: Any, condition: Any, if_true: Entry, if_false: Entry) -> Entry:
    return [builder.select(condition, *fields) for fields in zip(if_true, if_false, strict=True)]


def _is_before(builder: Any, left: Entry, right: Entry) -> Any:
    tied = builder.and_(builder.fcmp_ordered("==", left[0], right[0]), builder.icmp_signed("<", left[1], right[1]))
    return builder.or_(builder.fcmp_ordered("<", left[0], right[0]), tied)


def _splat_entry(builder: Any, entry: Entry) -> Entry:
    return [splat_value(builder, field, LANES) for field in entry]


def _insert_entry(builder: Any, current: Entry, new: Entry, carry_in: Entry) -> tuple[Entry, Entry]:
    """Return the slots after the insertion, and each slot's carry to its successor: max(current, new)."""
    changes = _is_before(builder, new, current)
    carry = _select_entry(builder, changes, current, new)
    shifted = [builder.shuffle_vector(*fields, _SHIFT_MASK) for fields in zip(carry_in, carry, strict=True)]
    return _select_entry(builder, changes, shifted, current), carry


def _store_prefix(builder: Any, count: Any, entry: Entry, pointers: Entry) -> None:
    mask = mask_prefix(builder, count, LANES)
    _store_entry(builder, _select_entry(builder, mask, entry, _load_entry(builder, pointers)), pointers)


@register_lowering(shift_and_insert, lambda distances, rows, length, first, distance, row: types.none, (types.Any,) * 6)
def _emit_shift_and_insert(context: Any, builder: Any, signature: Any, values: Any) -> None:
    arrays = [ArrayValue(context, builder, signature.args[n], values[n]) for n in (0, 1)]
    casts = zip(values[2:], signature.args[2:], (types.int64, types.int64, types.float64, types.int64), strict=True)
    length, first, *new = (context.cast(builder, *cast) for cast in casts)
    has_previous = cgutils.is_not_null(builder, first)
    previous = _load_scalar_entry(builder, arrays, builder.sub(first, builder.zext(has_previous, INT64)))
    carry = _select_entry(builder, builder.and_(has_previous, _is_before(builder, new, previous)), previous, new)
    slots = _get_slot_pointers(arrays, first)
    current = _load_entry(builder, slots)
    result, _ = _insert_entry(builder, current, _splat_entry(builder, new), _splat_entry(builder, carry))
    _store_prefix(builder, builder.sub(length, first), result, slots)


@register_lowering(insert_entries, lambda distances, rows, length, new, new_rows: types.none, (types.Any,) * 5)
def _emit_insert_entries(context: Any, builder: Any, signature: Any, values: Any) -> None:
    arrays = [ArrayValue(context, builder, signature.args[n], values[n]) for n in (0, 1, 3, 4)]
    arrays, new_arrays, length = arrays[:2], arrays[2:], values[2]
    bound, _ = _load_scalar_entry(builder, arrays, builder.sub(length, INT64(1)))
    vector_count = builder.udiv(builder.add(length, INT64(LANES - 1)), INT64(LANES))
    for size in range(1, MAX_REGISTER_SLOTS // LANES + 1):  # one specialized loop for each vector count
        with builder.if_then(builder.icmp_signed("==", vector_count, INT64(size))):
            slots = [_get_slot_pointers(arrays, INT64(n * LANES)) for n in range(size)]
            entries = [_load_entry(builder, pointers) for pointers in slots]
            variables = [[cgutils.alloca_once_value(builder, field) for field in entry] for entry in entries]
            with cgutils.for_range(builder, new_arrays[0].struct.nitems) as loop:
                new = _load_scalar_entry(builder, new_arrays, loop.index)
                with builder.if_then(builder.fcmp_ordered("<=", new[0], bound)):
                    new = carry = _splat_entry(builder, new)
                    for variable in variables:
                        result, carry = _insert_entry(builder, _load_entry(builder, variable), new, carry)
                        _store_entry(builder, result, variable)
            for n, variable in enumerate(variables):
                _store_prefix(builder, builder.sub(length, INT64(n * LANES)), _load_entry(builder, variable), slots[n])
