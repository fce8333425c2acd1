"""The loops around a tile's `accumulate` step, emitted as LLVM IR so that every accumulator stays in a register.

A kernel takes a `Tile` as an argument. It is a constant, so the kernel is specialized for it.
Only compiled kernels can call the intrinsics, without the `builder` argument.

A tile's rows are interleaved word by word. With four columns per word and three rows per tile:

    row 0: a b c d e f g h
    row 1: i j k l m n o p      ->      abcd ijkl qrst | efgh mnop uvwx
    row 2: q r s t u v w x

A query's words are contiguous. For dot products of codes they are followed by one word per segment: the initial value
of that segment's totals. A *strip* is the `tile.queries` queries that are scored together.
"""

from collections.abc import Callable
from functools import reduce
from typing import TYPE_CHECKING, Any

from llvmlite import ir

from nearleaf.kernels.simd.builders import INT32, INT64, call_intrinsic, import_cgutils, intrinsic, splat_value
from nearleaf.kernels.simd.tiles import MAX_COLUMNS, Tile

if TYPE_CHECKING:
    from nearleaf.kernels.simd.codegen import ArrayValue

Totals = list[list[Any]]  # indexed by (query, vector of tile rows)


class _Emitter:
    def __init__(self, builder: Any, tile: Tile) -> None:
        self.builder, self.tile = builder, tile
        self.word = ir.IntType(8 * tile.word_bytes)
        self.words = ir.VectorType(self.word, tile.lanes)

    def offset_pointer(self, start: Any, pointee: Any, index: Any) -> Any:
        typed = self.builder.bitcast(start, pointee.as_pointer())
        return self.builder.gep(typed, [INT64(index) if isinstance(index, int) else index], source_etype=pointee)

    def load_value(self, start: Any, value_type: Any, index: Any) -> Any:
        return self.builder.load(self.offset_pointer(start, value_type, index), align=1, typ=value_type)

    def load_splat(self, start: Any, value_type: Any, index: Any) -> Any:
        return splat_value(self.builder, self.load_value(start, value_type, index), self.tile.lanes)

    def store_vectors(self, start: Any, vectors: list[Any]) -> None:
        for index, vector in enumerate(vectors):
            self.builder.store(vector, self.offset_pointer(start, vector.type, index), align=1)

    def allocate_totals(self, initial: list[Any]) -> Totals:
        return [
            [import_cgutils().alloca_once_value(self.builder, value) for _ in range(self.tile.vectors)]
            for value in initial
        ]

    def sum_segment(self, rows: Any, queries: list[Any], start: Any, stop: Any, initial: list[Any]) -> Totals:
        """Emit the totals over the words from `start` to `stop`, widened to 32 bits."""
        builder, tile, totals = self.builder, self.tile, self.allocate_totals(initial)
        builder.assume(builder.icmp_signed("<", start, stop))
        with import_cgutils().for_range(builder, stop, start=start) as loop:
            row_words = self.offset_pointer(rows, self.words, builder.mul(loop.index, INT64(tile.vectors)))
            vectors = [self.load_value(row_words, self.words, index) for index in range(tile.vectors)]
            for query, query_totals in zip(queries, totals, strict=True):
                query_word = self.load_splat(query, self.word, loop.index)
                for vector, total in zip(vectors, query_totals, strict=True):
                    builder.store(tile.accumulate(builder, builder.load(total), vector, query_word), total)
        return [[tile.widen(builder, builder.load(total)) for total in query_totals] for query_totals in totals]

    def sum_rows(self, rows: Any, queries: list[Any], word_count: Any, offset: bool, consume: Callable) -> None:
        """Emit the totals over all words, then `consume(totals)`. If `offset`, each query supplies initial values."""
        builder, length = self.builder, INT64(self.tile.segment_columns // self.tile.word_bytes)

        def emit_segment(index: Any, start: Any, stop: Any) -> Totals:
            slot = builder.add(word_count, index)
            initial = [self.load_splat(query, self.word, slot) if offset else self.words(None) for query in queries]
            return self.sum_segment(rows, queries, start, stop, initial)

        if self.tile.segment_columns == MAX_COLUMNS:
            consume(emit_segment(INT64(0), INT64(0), word_count))
            return
        with builder.if_else(builder.icmp_signed("<=", word_count, length)) as (one_segment, several_segments):
            with one_segment:
                totals = emit_segment(INT64(0), INT64(0), word_count)
                total_type = totals[0][0].type
                consume(totals)
            with several_segments:
                add = builder.add if total_type.element == INT32 else builder.fadd
                sums = self.allocate_totals([total_type(None)] * len(queries))
                with import_cgutils().for_range_slice(builder, INT64(0), word_count, length) as (start, index):
                    stop = call_intrinsic(builder, "llvm.smin.i64", INT64, builder.add(start, length), word_count)
                    for query_sums, totals in zip(sums, emit_segment(index, start, stop), strict=True):
                        for running, total in zip(query_sums, totals, strict=True):
                            builder.store(add(builder.load(running), total), running)
                consume([[builder.load(running) for running in query_sums] for query_sums in sums])

    def select_max(self, first: Any, second: Any) -> Any:
        return call_intrinsic(self.builder, f"llvm.smax.v{self.tile.lanes}i32", first.type, first, second)

    def to_bitmask(self, flags: Any) -> Any:
        return self.builder.zext(self.builder.bitcast(flags, ir.IntType(self.tile.lanes)), INT64)

    def concatenate_bits(self, parts: list[Any], width: int) -> Any:
        return reduce(self.builder.or_, (self.builder.shl(part, INT64(n * width)) for n, part in enumerate(parts)))


@intrinsic("int64", None)
def get_strip_size(builder: Any, tile: Tile) -> Any:
    return INT64(tile.queries)


@intrinsic("int64", None, None, "int64", "int64", None, None, "int64", None, None, "int64")
def score_tile(  # type: ignore[no-untyped-def]
    builder, tile, codes, tile_index, word_count, query_codes, query_indices, first, thresholds, out, slot
):
    """Score the rows in codes[tile_index] against the strip query_indices[first : first + tile.queries].

    Return one bit per query, set if any of its totals is at least its entry in `thresholds`. If any bit is set, write
    the totals of the whole strip to out[slot:].
    """
    emitter, match_bits = _Emitter(builder, tile), import_cgutils().alloca_once_value(builder, INT64(0))
    strip = [emitter.load_value(query_indices.get_pointer(INT64, first), INT64, n) for n in range(tile.queries)]

    def compare_totals(totals: Totals) -> None:
        matches = []
        for q, vectors in zip(strip, totals, strict=True):
            max_totals = reduce(emitter.select_max, vectors)
            threshold = emitter.load_splat(thresholds.get_pointer(INT32), INT32, q)
            matches.append(builder.icmp_signed(">=", max_totals, threshold))
        with builder.if_then(import_cgutils().is_not_null(builder, emitter.to_bitmask(reduce(builder.or_, matches)))):
            emitter.store_vectors(out.get_pointer(INT32, slot), [vector for vectors in totals for vector in vectors])
            flags = [
                builder.zext(import_cgutils().is_not_null(builder, emitter.to_bitmask(mask)), INT64) for mask in matches
            ]
            builder.store(emitter.concatenate_bits(flags, 1), match_bits)

    queries = [query_codes.get_pointer(emitter.word, q) for q in strip]
    emitter.sum_rows(codes.get_pointer(emitter.word, tile_index), queries, word_count, tile.p == 2, compare_totals)
    return builder.load(match_bits)


@intrinsic("int64", None, None, "int64", "int32")
def match_threshold(builder: Any, tile: Tile, totals: "ArrayValue", slot: Any, threshold: Any) -> Any:
    """Return one bit per row of the tile, set if its entry in totals[slot] is at least `threshold`."""
    emitter, thresholds = _Emitter(builder, tile), splat_value(builder, threshold, tile.lanes)
    vectors = [emitter.load_value(totals.get_pointer(INT32, slot), thresholds.type, n) for n in range(tile.vectors)]
    masks = [emitter.to_bitmask(builder.icmp_signed(">=", vector, thresholds)) for vector in vectors]
    return emitter.concatenate_bits(masks, tile.lanes)


@intrinsic("void", None, None, "int64", None, "int64", None)
def multiply_tile(builder: Any, tile: Tile, packed: Any, tile_index: Any, points: Any, first: Any, out: Any) -> None:
    """For a float32 tile, set out[i, tile_index] = points[i] @ packed[tile_index] for the strip of i from `first`."""
    emitter, strip = _Emitter(builder, tile), [builder.add(first, INT64(n)) for n in range(tile.queries)]

    def store_totals(totals: Totals) -> None:
        for row, vectors in zip(strip, totals, strict=True):
            emitter.store_vectors(out.get_pointer(INT32, row, tile_index), vectors)

    queries = [points.get_pointer(INT32, row) for row in strip]
    column_count = builder.extract_value(packed.struct.shape, 1)
    emitter.sum_rows(packed.get_pointer(INT32, tile_index), queries, column_count, False, store_totals)
