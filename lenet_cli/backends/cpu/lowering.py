"""The LLVM code behind each operation in `language.py`."""

import functools
import operator
from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.core.typing.templates import AbstractTemplate, infer_global
from numba.extending import lower_builtin, models, register_model

from lenet_cli.backends.cpu import language

FLOAT, INT32, INT64 = ir.FloatType(), ir.IntType(32), ir.IntType(64)
FUSED = ("contract", "nsz")  # lets a multiply and an add become one instruction
_X86_PERMUTES = {
    4: "llvm.x86.avx.vpermilvar.ps",
    8: "llvm.x86.avx.vpermilvar.ps.256",
    16: "llvm.x86.avx512.vpermilvar.ps.512",
}


class TileType(types.Type):  # type: ignore[misc]
    """Rows of native vectors. The last in a row is narrower where the width is no multiple of `lanes`."""

    def __init__(self, rows: int, width: int, lanes: int) -> None:
        self.rows, self.width, self.lanes = rows, width, lanes
        self.columns = [(start, min(lanes, width - start)) for start in range(0, width, lanes)]
        super().__init__(f"Tile{rows}x{width}by{lanes}")

    def with_rows(self, rows: int) -> "TileType":
        return TileType(rows, self.width, self.lanes)

    def vector_types(self) -> list[Any]:
        return [ir.VectorType(FLOAT, size) for _, size in self.columns] * self.rows


@register_model(TileType)
class _TileModel(models.PrimitiveModel):  # type: ignore[misc]
    def __init__(self, manager: Any, tile: TileType) -> None:
        super().__init__(manager, tile, ir.LiteralStructType(tile.vector_types()))


class MatrixType(types.Dummy):  # type: ignore[misc]
    def __init__(self, matrix: language.Matrix) -> None:
        self.matrix = matrix
        super().__init__(f"Matrix{hash(matrix) % 2**64}")


register_model(MatrixType)(models.OpaqueModel)


def _defines(function: Any, result: Callable[..., Any]) -> Callable[[Callable[..., Any]], None]:
    """Give `function` a rule for its result's type, and the decorated code generator."""

    def register(generate: Callable[..., Any]) -> None:
        @infer_global(function)
        class Rule(AbstractTemplate):  # type: ignore[misc]
            key = function

            def generic(self, kinds: Any, _keywords: Any) -> Any:
                kind = result(*kinds)
                return None if kind is None else kind(*kinds)

        def lower(context: Any, builder: Any, call: Any, values: Any) -> Any:
            value = generate(context, builder, call, *values)
            return context.get_dummy_value() if value is None else value

        lower_builtin(function, *signature)(lower)

    signature = (TileType, types.Any) if function.__module__ == "_operator" else (types.VarArg(types.Any),)
    return register


def _join(builder: Any, vectors: list[Any]) -> Any:
    return cgutils.make_anonymous_struct(builder, vectors)


def _split(builder: Any, tile: Any) -> list[Any]:
    return [builder.extract_value(tile, index) for index in range(len(tile.type.elements))]


def _broadcast(builder: Any, scalar: Any, vector: Any) -> Any:
    single = builder.insert_element(vector(None), scalar, INT32(0))
    return builder.shuffle_vector(single, single, ir.VectorType(INT32, vector.count)(None))


def _row_addresses(builder: Any, tile: TileType, address: Any, steps: Any) -> list[Any]:
    if isinstance(steps.type, ir.ArrayType):
        offsets = cgutils.unpack_tuple(builder, steps, tile.rows)
    else:
        offsets = [builder.mul(steps, steps.type(row)) for row in range(tile.rows)]
    return [builder.gep(address, [offset], inbounds=True) for offset in offsets]


def _vector_addresses(builder: Any, tile: TileType, address: Any, steps: Any) -> list[Any]:
    element = address.type.pointee
    return [
        builder.bitcast(builder.gep(row, [INT64(start)]), ir.VectorType(element, size).as_pointer())
        for row in _row_addresses(builder, tile, address, steps)
        for start, size in tile.columns
    ]


@_defines(language.at, lambda array, *_: types.CPointer(array.dtype))
def _at(context: Any, builder: Any, call: Any, array: Any, *index: Any) -> Any:
    if isinstance(call.args[0], types.CPointer):
        return builder.gep(array, index, inbounds=True)
    fields = context.make_array(call.args[0])(context, builder, array)
    offset = INT64(0)
    for axis, size in enumerate(cgutils.unpack_tuple(builder, fields.shape)):
        offset = builder.mul(offset, size)
        if axis < len(index):
            offset = builder.add(offset, context.cast(builder, index[axis], call.args[1 + axis], types.int64))
    return builder.gep(fields.data, [offset], inbounds=True)


@_defines(language.blank, lambda like: like)
def _blank(context: Any, builder: Any, call: Any, like: Any) -> Any:
    return like.type(None)


@_defines(language.load, lambda like, *_: like)
def _load(context: Any, builder: Any, call: Any, like: Any, address: Any, steps: Any) -> Any:
    addresses = _vector_addresses(builder, call.args[0], address, steps)
    return _join(builder, [builder.load(each, align=4) for each in addresses])


@_defines(language.spread, lambda like, *_: like)
def _spread(context: Any, builder: Any, call: Any, like: Any, address: Any, steps: Any) -> Any:
    scalars = [builder.load(row) for row in _row_addresses(builder, call.args[0], address, steps)]
    row = call.args[0].with_rows(1).vector_types()
    return _join(builder, [_broadcast(builder, scalar, vector) for scalar in scalars for vector in row])


@_defines(language.pick, lambda like, *_: like)
def _pick(context: Any, builder: Any, call: Any, like: Any, address: Any, steps: Any, choices: Any) -> Any:
    tile, four = call.args[0], ir.VectorType(FLOAT, 4).as_pointer()
    rows = _row_addresses(builder, tile, address, steps)
    quads = [builder.load(builder.bitcast(row, four), align=4) for row in rows]
    columns = _vector_addresses(builder, tile.with_rows(1), choices, INT64(0))
    indices = [builder.load(each, align=4) for each in columns]
    return _join(builder, [_permute(builder, quad, index, tile.lanes) for quad in quads for index in indices])


def _permute(builder: Any, quad: Any, index: Any, lanes: int) -> Any:
    count = index.type.count
    if lanes == 4:  # LLVM turns this into the target's table look-up, where it has one
        result = ir.VectorType(FLOAT, count)(None)
        for lane in map(INT32, range(count)):
            chosen = builder.extract_element(quad, builder.extract_element(index, lane))
            result = builder.insert_element(result, chosen, lane)
        return result

    def resized(vector: Any, size: int) -> Any:
        order = [lane % vector.type.count for lane in range(size)]
        return builder.shuffle_vector(vector, vector, ir.VectorType(INT32, size)(order))

    size = next(size for size in _X86_PERMUTES if size >= count)
    operands = [resized(quad, size), resized(index, size)]
    kind = ir.FunctionType(operands[0].type, [each.type for each in operands])
    permute = cgutils.get_or_insert_function(builder.module, kind, _X86_PERMUTES[size])
    return resized(builder.call(permute, operands), count)


@_defines(language.store, lambda *_: types.none)
def _store(context: Any, builder: Any, call: Any, tile: Any, address: Any, steps: Any) -> None:
    addresses = _vector_addresses(builder, call.args[0], address, steps)
    for vector, each in zip(_split(builder, tile), addresses, strict=True):
        wanted = each.type.pointee
        builder.store(vector if vector.type == wanted else builder.fptosi(vector, wanted), each, align=4)


@_defines(language.rows, lambda tile: types.UniTuple(tile.with_rows(1), tile.rows))
def _rows(context: Any, builder: Any, call: Any, tile: Any) -> Any:
    vectors, count = _split(builder, tile), len(call.args[0].columns)
    rows = [_join(builder, vectors[start : start + count]) for start in range(0, len(vectors), count)]
    return cgutils.pack_array(builder, rows)


@_defines(language.mix, lambda *_: types.none)
def _mix(context: Any, builder: Any, call: Any, _matrix: Any, _like: Any, *places: Any) -> None:
    factors, like = call.args[0].matrix.factors, call.args[1]
    sources = _vector_addresses(builder, like.with_rows(len(factors[0][0])), *places[:2])
    targets = _vector_addresses(builder, like.with_rows(len(factors[-1])), *places[2:])
    count = len(like.columns)
    for column in range(count):  # one at a time, so that few registers are live
        vectors = [builder.load(each, align=4) for each in sources[column::count]]
        for factor in factors:
            vectors = [_weighted_sum(builder, weights, vectors) for weights in factor]
        for vector, each in zip(vectors, targets[column::count], strict=True):
            builder.store(vector, each, align=4)


def _weighted_sum(builder: Any, weights: tuple[float, ...], vectors: list[Any]) -> Any:
    total, kind = None, vectors[0].type
    # Starting from a weight of 1 saves a multiplication.
    for weight, vector in sorted(zip(weights, vectors, strict=True), key=lambda pair: pair[0] != 1):
        if weight:
            term = builder.fmul(vector, kind([weight] * kind.count), flags=FUSED)
            total = term if total is None else builder.fadd(total, term, flags=FUSED)
    return total


@_defines(
    language.sums, lambda tile: types.UniTuple(types.float32, tile.rows) if tile.width <= tile.lanes else None
)
def _sums(context: Any, builder: Any, call: Any, tile: Any) -> Any:
    vectors = _split(builder, tile)
    kind = ir.FunctionType(FLOAT, [FLOAT, vectors[0].type])
    name = f"llvm.vector.reduce.fadd.v{call.args[0].width}f32"
    reduce = cgutils.get_or_insert_function(builder.module, kind, name)
    totals = [builder.call(reduce, [FLOAT(-0.0), vector], fastmath=("reassoc",)) for vector in vectors]
    return cgutils.pack_array(builder, totals)


@_defines(language.any_nonzero, lambda _: types.boolean)
def _any_nonzero(context: Any, builder: Any, call: Any, tile: Any) -> Any:
    vectors, count, found = _split(builder, tile), len(call.args[0].columns), cgutils.false_bit
    for column, (_, size) in enumerate(call.args[0].columns):
        words = [builder.bitcast(vector, ir.VectorType(INT32, size)) for vector in vectors[column::count]]
        merged = functools.reduce(builder.or_, words)
        bits = builder.bitcast(builder.icmp_unsigned("!=", merged, merged.type(None)), ir.IntType(size))
        found = builder.or_(found, cgutils.is_true(builder, bits))
    return found


@_defines(language.if_greater, lambda left, *_: left)
def _if_greater(context: Any, builder: Any, call: Any, *tiles: Any) -> Any:
    choices = zip(*(_split(builder, tile) for tile in tiles), strict=True)
    return _join(builder, [builder.select(builder.fcmp_ordered(">", a, b), x, y) for a, b, x, y in choices])


def _define_arithmetic(function: Any, instruction: str) -> None:
    @_defines(function, lambda left, _: left if isinstance(left, TileType) else None)
    def _(context: Any, builder: Any, call: Any, left: Any, right: Any) -> Any:
        lefts = _split(builder, left)
        if isinstance(call.args[1], TileType):
            rights = _split(builder, right)
        else:
            scalar = context.cast(builder, right, call.args[1], types.float32)
            rights = [_broadcast(builder, scalar, vector.type) for vector in lefts]
        emit = getattr(builder, instruction)
        return _join(builder, [emit(a, b, flags=FUSED) for a, b in zip(lefts, rights, strict=True)])


_define_arithmetic(operator.add, "fadd")
_define_arithmetic(operator.iadd, "fadd")
_define_arithmetic(operator.sub, "fsub")
_define_arithmetic(operator.mul, "fmul")


@_defines(language.atomic_read, lambda _: types.int64)
def _atomic_read(context: Any, builder: Any, call: Any, address: Any) -> Any:
    return builder.load_atomic(address, "acquire", 8)


@_defines(language.atomic_add, lambda *_: types.int64)
def _atomic_add(context: Any, builder: Any, call: Any, address: Any, amount: Any) -> Any:
    return builder.atomic_rmw("add", address, amount, "acq_rel")


@_defines(language.atomic_swap, lambda *_: types.boolean)
def _atomic_swap(context: Any, builder: Any, call: Any, address: Any, expected: Any, new: Any) -> Any:
    return builder.extract_value(builder.cmpxchg(address, expected, new, "acq_rel", "acquire"), 1)


@_defines(language.pause, lambda: types.none)
def _pause(context: Any, builder: Any, call: Any) -> None:
    if builder.module.triple.startswith("x86_64"):
        kind = ir.FunctionType(ir.VoidType(), [])
        builder.call(cgutils.get_or_insert_function(builder.module, kind, "llvm.x86.sse2.pause"), [])


@_defines(language.call, lambda *_: types.none)
def _call(context: Any, builder: Any, call: Any, entry: Any, arguments: Any, *span: Any) -> None:
    kind = ir.FunctionType(INT64, [cgutils.voidptr_t, INT64, INT64, INT64])
    table = builder.inttoptr(arguments, cgutils.voidptr_t)
    builder.call(builder.inttoptr(entry, kind.as_pointer()), [table, *span])
