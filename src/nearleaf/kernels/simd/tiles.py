"""The only instruction-set-specific code: the `accumulate` step of a register tile, in LLVM vector IR.

A *word* is a few consecutive codes of one row. A vector holds the same word of several rows, and `accumulate` combines
it with that word of one query, broadcast to every lane. A tile has `vectors` x `queries` accumulators, as many as fit
in registers. tile_loops.py emits the loops around the step.
"""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

from llvmlite import ir

from nearleaf.kernels.simd.builders import call_intrinsic

MAX_COLUMNS = 1 << 17  # the widest row that the quantized engine supports
# Rounding MAX_COLUMNS values adds at most 182 to a norm. (46,000 + 182)**2 < 2**31, so by Cauchy-Schwarz totals fit.
MAX_ROW_NORM = 46_000.0
MAX_STRIP_SIZE = 6  # the largest `Tile.queries`


class QuantizationParams(NamedTuple):
    """The code range and memory layout that a tile requires."""

    p: int  # 2: the tile computes dot products; 1: sums of absolute differences
    tile_rows: int
    word_columns: int
    code_bytes: int
    segment_columns: int  # if below MAX_COLUMNS, each half of a word is summed in 16 bits over this many columns
    zero_point: int  # the stored value of code 0 in a row
    max_row_code: float  # the largest magnitude of a code
    max_query_code: float
    max_norm: float  # of the codes that share one accumulator, before rounding


@dataclass(frozen=True)
class Tile:
    name: str
    accumulate: Callable[..., Any] = field(repr=False)  # (builder, totals, rows, query) -> totals
    widen: Callable[..., Any] = field(repr=False)  # (builder, a segment's totals) -> 32-bit totals
    vector_bytes: int
    vectors: int
    queries: int = MAX_STRIP_SIZE
    p: int = 2
    word_bytes: int = 4
    segment_columns: int = MAX_COLUMNS
    code_bytes: int = 1
    has_unsigned_rows: bool = True  # applies to 8-bit codes
    max_query_code: float = 127.0
    max_norm: float = MAX_ROW_NORM

    @property
    def lanes(self) -> int:
        return self.vector_bytes // self.word_bytes

    @property
    def rows(self) -> int:
        return self.lanes * self.vectors

    @property
    def params(self) -> QuantizationParams:
        is_unsigned = self.code_bytes == 1 and self.has_unsigned_rows
        zero_point, max_row_code = (128, 127.0) if is_unsigned else (0, self.max_query_code)
        layout = self.rows, self.word_bytes // self.code_bytes, self.code_bytes, self.segment_columns
        return QuantizationParams(self.p, *layout, zero_point, max_row_code, self.max_query_code, self.max_norm)


def _make_constant(vector: Any, value: int) -> Any:
    return vector.type([value] * vector.type.count)


def _get_bit_width(vector: Any) -> int:
    return vector.type.count * vector.type.element.width


def _cast_lanes(builder: Any, vector: Any, bits: int) -> Any:
    return builder.bitcast(vector, ir.VectorType(ir.IntType(bits), _get_bit_width(vector) // bits))


def _cast_operands(builder: Any, rows: Any, query: Any, bits: int) -> tuple[Any, Any]:
    return _cast_lanes(builder, rows, bits), _cast_lanes(builder, query, bits)


def _add_shorts(builder: Any, totals: Any, shorts: Any) -> Any:
    return builder.bitcast(builder.add(_cast_lanes(builder, totals, 16), shorts), totals.type)


def _split_lanes(builder: Any, vector: Any, bits: int, signed: bool = False) -> tuple[Any, Any]:
    """Return the low and the high half of each `bits`-wide lane, each extended to `bits`."""
    lanes = _cast_lanes(builder, vector, bits)
    half, shift_down = _make_constant(lanes, bits // 2), builder.ashr if signed else builder.lshr
    return shift_down(builder.shl(lanes, half), half), shift_down(lanes, half)


def _keep_totals(builder: Any, totals: Any) -> Any:
    return totals


# Dot products of unsigned rows with signed queries


def _add_dot_vnni(builder: Any, totals: Any, rows: Any, query: Any) -> Any:
    name = f"llvm.x86.avx512.vpdpbusd.{_get_bit_width(totals)}"
    return call_intrinsic(builder, name, totals.type, totals, *_cast_operands(builder, rows, query, 8))


def _add_dot_avx2(builder: Any, totals: Any, rows: Any, query: Any) -> Any:
    shorts = ir.VectorType(ir.IntType(16), 16)
    operands = _cast_operands(builder, rows, query, 8)
    return _add_shorts(builder, totals, call_intrinsic(builder, "llvm.x86.avx2.pmadd.ub.sw", shorts, *operands))


def _add_halves_avx2(builder: Any, totals: Any) -> Any:
    shorts = _cast_lanes(builder, totals, 16)
    return call_intrinsic(builder, "llvm.x86.avx2.pmadd.wd", totals.type, shorts, _make_constant(shorts, 1))


def _add_dot_portable(builder: Any, totals: Any, rows: Any, query: Any) -> Any:
    for pair in zip(_split_lanes(builder, rows, 16), _split_lanes(builder, query, 16, signed=True), strict=True):
        totals = _add_shorts(builder, totals, builder.mul(*pair))
    return totals


def _add_halves(builder: Any, totals: Any) -> Any:
    return builder.add(*_split_lanes(builder, totals, 32, signed=True))


# Dot products of signed rows with signed queries


def _add_dot_neon(builder: Any, totals: Any, rows: Any, query: Any) -> Any:
    operands = _cast_operands(builder, rows, query, 8)
    return call_intrinsic(builder, "llvm.aarch64.neon.sdot.v4i32.v16i8", totals.type, totals, *operands)


# Dot products of signed 16-bit codes


def _add_dot16_x86(builder: Any, totals: Any, rows: Any, query: Any) -> Any:
    name = {256: "llvm.x86.avx2.pmadd.wd", 512: "llvm.x86.avx512.pmaddw.d.512"}[_get_bit_width(totals)]
    return builder.add(totals, call_intrinsic(builder, name, totals.type, *_cast_operands(builder, rows, query, 16)))


def _add_dot16_portable(builder: Any, totals: Any, rows: Any, query: Any) -> Any:
    for pair in zip(*(_split_lanes(builder, vector, 32, signed=True) for vector in (rows, query)), strict=True):
        totals = builder.add(totals, builder.mul(*pair))
    return totals


# Sums of absolute differences (SAD) of unsigned bytes, negated so that a higher total is always nearer


def _subtract_sad_x86(builder: Any, totals: Any, rows: Any, query: Any) -> Any:
    name = {256: "llvm.x86.avx2.psad.bw", 512: "llvm.x86.avx512.psad.bw.512"}[_get_bit_width(totals)]
    return builder.sub(totals, call_intrinsic(builder, name, totals.type, *_cast_operands(builder, rows, query, 8)))


def _truncate_totals(builder: Any, totals: Any) -> Any:
    return builder.trunc(totals, ir.VectorType(ir.IntType(32), totals.type.count))


def _add_sad_neon(builder: Any, totals: Any, rows: Any, query: Any) -> Any:
    rows, query = _cast_operands(builder, rows, query, 8)
    differences = call_intrinsic(builder, "llvm.aarch64.neon.uabd.v16i8", rows.type, rows, query)
    ones = _make_constant(differences, 1)
    return call_intrinsic(builder, "llvm.aarch64.neon.udot.v4i32.v16i8", totals.type, totals, differences, ones)


def _negate_totals(builder: Any, totals: Any) -> Any:
    return builder.sub(_make_constant(totals, 0), totals)


def _subtract_sad_portable(builder: Any, totals: Any, rows: Any, query: Any) -> Any:
    rows, query = _cast_operands(builder, rows, query, 8)
    above = builder.icmp_unsigned(">", rows, query)
    differences = builder.sub(builder.select(above, rows, query), builder.select(above, query, rows))
    pairs = builder.add(*_split_lanes(builder, differences, 16))
    return _add_shorts(builder, totals, builder.sub(_make_constant(pairs, 0), pairs))


# Dot products of float32, one column per word


def _add_dot_floats(builder: Any, totals: Any, rows: Any, query: Any) -> Any:
    floats = _cast_floats(builder, totals).type
    operands = (builder.bitcast(vector, floats) for vector in (rows, query, totals))
    return builder.bitcast(call_intrinsic(builder, f"llvm.fmuladd.v{floats.count}f32", floats, *operands), totals.type)


def _cast_floats(builder: Any, totals: Any) -> Any:
    return builder.bitcast(totals, ir.VectorType(ir.FloatType(), totals.type.count))


class InstructionSet(NamedTuple):
    euclidean: Tile
    euclidean_int16: Tile  # for rows so wide that the accumulated error of 8-bit codes is too large
    manhattan: Tile
    floats: Tile


# Without VNNI, each half of a word sums 64 products in 16 bits. Intermediate sums may wrap: the final sum is correct
# if the true dot product fits. Rounding 64 columns adds at most 4 to a norm, so by Cauchy-Schwarz it is within
# (177 + 4)**2 < 2**15. AVX2 saturates the sum of two products instead of wrapping it, but 2 * 255 * 63 < 2**15.
_AVX2_LIMITS: dict[str, Any] = {"segment_columns": 128, "max_query_code": 63.0, "max_norm": 177.0}
_AVX2_DOT = Tile("avx2", _add_dot_avx2, _add_halves_avx2, 32, 2, **_AVX2_LIMITS)
_AVX2_DOT16 = Tile("avx2 int16", _add_dot16_x86, _keep_totals, 32, 2, code_bytes=2, max_query_code=32_767.0)
_AVX2_SAD = Tile("avx2 sad", _subtract_sad_x86, _truncate_totals, 32, 2, p=1, word_bytes=8)
_AVX2_FLOATS = Tile("avx2 floats", _add_dot_floats, _cast_floats, 32, 2, segment_columns=256)
_AVX2 = InstructionSet(_AVX2_DOT, _AVX2_DOT16, _AVX2_SAD, _AVX2_FLOATS)
_AVX_VNNI_DOT = Tile("avx-vnni", _add_dot_vnni, _keep_totals, 32, 2)

INSTRUCTION_SETS = {  # by the name of a CPU level
    "avx512-vnni": InstructionSet(
        Tile("avx512", _add_dot_vnni, _keep_totals, 64, 4),
        replace(_AVX2_DOT16, name="avx512 int16", vector_bytes=64, vectors=4),
        replace(_AVX2_SAD, name="avx512 sad", vector_bytes=64, vectors=4),
        replace(_AVX2_FLOATS, name="avx512 floats", vector_bytes=64, vectors=4),
    ),
    "avx-vnni": _AVX2._replace(euclidean=_AVX_VNNI_DOT),
    "avx2": _AVX2,
    "neon-dotprod": InstructionSet(
        Tile("neon", _add_dot_neon, _keep_totals, 16, 4, has_unsigned_rows=False),
        replace(_AVX2_DOT16, name="neon int16", accumulate=_add_dot16_portable, vector_bytes=16, vectors=2),
        Tile("neon sad", _add_sad_neon, _negate_totals, 16, 4, p=1),
        replace(_AVX2_FLOATS, name="neon floats", vector_bytes=16, vectors=4),
    ),
    "portable": InstructionSet(
        replace(_AVX2_DOT, name="portable", accumulate=_add_dot_portable, widen=_add_halves, queries=4),
        replace(_AVX2_DOT16, name="portable int16", accumulate=_add_dot16_portable, queries=4),
        # Each half of a word sums 128 differences of at most 254, which fits in 15 bits.
        Tile("portable sad", _subtract_sad_portable, _add_halves, 32, 2, queries=4, p=1, segment_columns=256),
        replace(_AVX2_FLOATS, name="portable floats", queries=4),
    ),
}
