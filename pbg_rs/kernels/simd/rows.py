"""Rows of float32 that kernels use as they would NumPy vectors, at the speed of hand-written SIMD.

    out[:] = x - dot(x, normal) * normal

Arithmetic on rows is lazy: it builds an expression, and assignment or `total` evaluates that in
one vector loop, with no temporary and no scalar remainder. So an expression sees later writes to
the rows in it. Numba's own loops lose most of their time to remainders, alias checks and
reference counts when rows are as short as embeddings are.

Each row names a *region* of memory, and promises to overlap no row of another region. That lets
LLVM keep a relation's vectors in registers while it writes a whole batch's projections.

A *stack* stands for up to LANES rows at once, as a matrix would in NumPy. `total` then gives one
sum for each, and the plain rows in its expression are loaded once for several of them. A *tile*
is two stacks of four rows, one `down` and one `across`, whose sixteen sums need only eight loads.

Nothing is checked: rows in one expression must be equally long, and indexes not negative.
These functions exist only inside compiled code.
"""

import operator
from collections.abc import Callable
from typing import Any

import numpy as np
from llvmlite import ir
from numba import extending, types
from numba.core import cgutils
from numba.extending import lower_builtin, models, register_model, type_callable

from pbg_rs.kernels.simd import lanes
from pbg_rs.kernels.simd.lanes import LANES, Builder, Value

type Row = Any
type _Typed = tuple[Any, Value]  # a Numba type, and a value of it

# Its functions are called without their first parameter, which a type checker cannot follow.
intrinsic: Any = extending.intrinsic

TILE = 4


def pair_bfloats(a: Row, b: Row) -> Row:
    """Two rows in the space of one, at half the precision."""


def multiply_pairs(a: Row, b: Row) -> Row:
    """The products of two such rows, for `total` to add up."""


_OPERATIONS: dict[Any, tuple[int, Callable[..., Value]]] = {
    operator.add: (2, lanes.add),
    operator.sub: (2, lanes.subtract),
    operator.mul: (2, lanes.multiply),
    operator.truediv: (2, ir.IRBuilder.fdiv),
    operator.neg: (1, ir.IRBuilder.fneg),
    abs: (1, lanes.builtin("fabs")),
    np.sqrt: (1, lanes.builtin("sqrt")),
    np.maximum: (2, lanes.maximum),
    np.sign: (1, lanes.sign),
    np.exp: (1, lanes.exp),
    np.log: (1, lanes.log),
    pair_bfloats: (2, lanes.pair_bfloats),
    multiply_pairs: (2, lanes.multiply_pairs),
}
# Which of a stack's rows goes into each of the sixteen sums.
_LAYOUTS = {
    "each": list(range(LANES)),
    "down": [lane // TILE for lane in range(LANES)],
    "across": [lane % TILE for lane in range(LANES)],
}
_IN_PLACE = {operator.iadd: operator.add, operator.isub: operator.sub, operator.imul: operator.mul}


class _RowType(types.Type):
    pass


class _Stored(_RowType):
    """Floats in memory."""

    mutable = True

    def __init__(self, region: str) -> None:
        self.region = region
        super().__init__(f"row({region})")

    def tag(self, access: Value) -> Value:
        """Mark a load or store with the region, as type-based alias information."""
        module, zero = access.module, cgutils.intp_t(0)
        kind = module.add_metadata([self.region, module.add_metadata(["regions"]), zero])
        access.set_metadata("tbaa", module.add_metadata([kind, kind, zero]))
        return access


class _Stack(_RowType):
    def __init__(self, row: _Stored, layout: str) -> None:
        self.row, self.layout = row, layout
        super().__init__(f"stack({row}, {layout})")


class _Held(_RowType):
    """One vector of floats in registers."""


class _Expression(_RowType):
    def __init__(self, operation: Any, operands: tuple[types.Type, ...]) -> None:
        self.operation = operation
        self.operands = tuple(t if isinstance(t, _RowType) else types.float32 for t in operands)
        super().__init__(f"{operation.__name__}({', '.join(map(str, self.operands))})")


_HELD = _Held("lanes")

register_model(_Stored)(
    lambda manager, row: models.StructModel(
        manager, row, [("data", types.CPointer(types.float32)), ("size", types.intp)]
    )
)
register_model(_Stack)(
    lambda manager, stack: models.StructModel(
        manager, stack, [("first", stack.row), ("step", types.intp), ("count", types.intp)]
    )
)
register_model(_Held)(lambda manager, row: models.PrimitiveModel(manager, row, lanes.FLOATS))
register_model(_Expression)(
    lambda manager, row: models.StructModel(
        manager, row, [(f"operand{i}", operand) for i, operand in enumerate(row.operands)]
    )
)


@intrinsic(prefer_literal=True)
def row(_: Any, region: Any, array: Any, index: Any, size: Any) -> Any:
    """The first `size` floats of a row of a matrix. Loops unroll where `size` is a constant."""

    def generate(context: Any, builder: Builder, _: Any, args: Any) -> Value:
        matrix = context.make_array(array)(context, builder, args[1])
        offset = builder.mul(args[2], builder.extract_value(matrix.strides, 0))
        data = cgutils.pointer_add(builder, matrix.data, offset)
        return cgutils.make_anonymous_struct(builder, [data, args[3]])

    signature = _Stored(region.literal_value)(region, array, types.intp, types.intp)
    return (signature, generate) if array.dtype == types.float32 else None


@intrinsic(prefer_literal=True)
def row_at(_: Any, region: Any, address: Any, size: Any) -> Any:
    """The `size` floats at a memory address."""

    def generate(context: Any, builder: Builder, _: Any, args: Any) -> Value:
        data = builder.inttoptr(args[1], lanes.FLOAT.as_pointer())
        return cgutils.make_anonymous_struct(builder, [data, args[2]])

    return _Stored(region.literal_value)(region, types.intp, types.intp), generate


@intrinsic(prefer_literal=True)
def stack(_: Any, layout: Any, first: Any, step: Any, count: Any) -> Any:
    """`count` rows like `first`, each `step` floats after the one before."""

    def generate(context: Any, builder: Builder, _: Any, args: Any) -> Value:
        return cgutils.make_anonymous_struct(builder, args[1:])

    return _Stack(first, layout.literal_value)(layout, first, types.intp, types.intp), generate


@intrinsic
def total(_: Any, values: Any) -> Any:
    """The sum of a row; or, held in registers, the sum of each row of a stack."""

    def generate(context: Any, builder: Builder, _: Any, args: Any) -> Value:
        running = cgutils.alloca_once_value(builder, lanes.constant(0))
        _accumulate(builder, (values, args[0]), {0: running}, lanes.accumulate)
        return lanes.reduce_lanes(builder, builder.load(running))

    def generate_each(context: Any, builder: Builder, _: Any, args: Any) -> Value:
        count = builder.extract_value(_first(builder, _Stack, values, args[0]), 2)
        sums = [cgutils.alloca_once_value(builder, lanes.constant(-0.0)) for _ in range(LANES)]
        layout = _layouts(values)[0]
        # As many as fit the registers.
        at_once = LANES if layout != "each" and lanes.has_feature("avx512f") else TILE
        for first in range(0, LANES, at_once):
            is_needed = builder.icmp_signed(">", count, count.type(_LAYOUTS[layout][first]))
            with builder.if_then(is_needed, likely=True):
                some = {member: sums[member] for member in range(first, first + at_once)}
                # In strict order, so that equal rows get equal sums wherever they stand.
                _accumulate(builder, (values, args[0]), some, lanes.add)
        return lanes.add_lanes_of_each(builder, [builder.load(running) for running in sums])

    if _layouts(values):
        return _HELD(values), generate_each
    return types.float32(values), generate


@intrinsic
def hold(_: Any, values: Any) -> Any:
    """Evaluate a row of at most LANES floats (or repeat a float32) now, into registers."""

    def generate(context: Any, builder: Builder, _: Any, args: Any) -> Value:
        size = _size(builder, values, args[0])
        mask = None if size is None else lanes.first_lanes(builder, size)
        return _evaluate(builder, values, args[0], cgutils.intp_t(0), mask)

    return _HELD(values), generate


@intrinsic
def total_held(_: Any, values: Any, count: Any) -> Any:
    """The sum of the first `count` lanes of a row that is in registers."""

    def generate(context: Any, builder: Builder, _: Any, args: Any) -> Value:
        vector = _evaluate(builder, values, args[0], cgutils.intp_t(0), None)
        mask = lanes.first_lanes(builder, args[1])
        return lanes.reduce_lanes(builder, builder.select(mask, vector, lanes.constant(0)))

    return types.float32(values, types.intp), generate


@intrinsic
def positive_lanes(_: Any, values: Any) -> Any:
    """A bit for each value above 0, of a row of at most LANES floats."""

    def generate(context: Any, builder: Builder, _: Any, args: Any) -> Value:
        mask = lanes.first_lanes(builder, _size(builder, values, args[0]))
        vector = _evaluate(builder, values, args[0], cgutils.intp_t(0), mask)
        bits = builder.and_(mask, builder.fcmp_ordered(">", vector, lanes.constant(0)))
        return builder.zext(builder.bitcast(bits, ir.IntType(LANES)), cgutils.intp_t)

    return types.intp(values), generate


@intrinsic
def largest(_: Any, values: Any) -> Any:
    """The maximum of a row."""

    def generate(context: Any, builder: Builder, _: Any, args: Any) -> Value:
        running = cgutils.alloca_once_value(builder, lanes.constant(-np.inf))
        _accumulate(builder, (values, args[0]), {0: running}, lanes.maximum, neutral=-np.inf)
        return lanes.reduce_lanes(builder, builder.load(running), lanes.maximum)

    return types.float32(values), generate


@intrinsic
def store_tile(_: Any, sums: Any, out: Any, step: Any, height: Any, width: Any) -> Any:
    """Write a tile's sums to `height` rows from `out` on, each `step` floats after the last."""

    def generate(context: Any, builder: Builder, _: Any, args: Any) -> None:
        vector, span, step, height, width = args
        for down in range(TILE):
            start = builder.gep(
                builder.extract_value(span, 0), [builder.mul(step, step.type(down))]
            )
            with (
                builder.if_then(builder.icmp_signed(">", height, height.type(down)), likely=True),
                builder.if_else(builder.icmp_signed("==", width, width.type(TILE)), True) as cases,
            ):
                with cases[0]:
                    out.tag(lanes.store_quarter(builder, vector, down, start))
                with cases[1], cgutils.for_range(builder, width) as across:
                    lane = builder.add(across.index, width.type(TILE * down))
                    value = builder.extract_element(vector, lane)
                    out.tag(builder.store(value, builder.gep(start, [across.index])))

    return types.void(sums, out, types.intp, types.intp, types.intp), generate


@intrinsic
def prefetch(_: Any, stored: Any) -> Any:
    """Start to bring a row into the cache."""

    def generate(context: Any, builder: Builder, _: Any, args: Any) -> None:
        data, size = builder.extract_value(args[0], 0), builder.extract_value(args[0], 1)
        _sweep(builder, size, lambda at, _: lanes.prefetch(builder, builder.gep(data, [at])))
        # A row that starts within a cache line may reach into one more.
        lanes.prefetch(builder, builder.gep(data, [builder.sub(size, size.type(1))]))

    return types.void(stored), generate


@intrinsic
def prefetch_item(_: Any, array: Any, index: Any) -> Any:
    """The same for the start of `array[index]`."""

    def generate(context: Any, builder: Builder, _: Any, args: Any) -> None:
        items = context.make_array(array)(context, builder, args[0])
        offset = builder.mul(args[1], builder.extract_value(items.strides, 0))
        lanes.prefetch(
            builder, cgutils.pointer_add(builder, items.data, offset, lanes.FLOAT.as_pointer())
        )

    return types.void(array, types.intp), generate


def _accumulate(
    builder: Builder, values: _Typed, sums: dict[int, Value], add: Callable, neutral: float = 0
) -> None:
    """Add up a row lane by lane, for some members of its stacks."""
    has_own_addition = getattr(values[0], "operation", None) is multiply_pairs

    def step(offset: Value, mask: Value | None) -> None:
        for member, running in sums.items():
            if has_own_addition:
                operands = _operands(builder, *values)
                a, b = (_evaluate(builder, *operand, offset, mask, member) for operand in operands)
                builder.store(lanes.multiply_pairs(builder, a, b, builder.load(running)), running)
                continue
            vector = _evaluate(builder, *values, offset, mask, member)
            if mask is not None:
                vector = builder.select(mask, vector, lanes.constant(neutral))
            builder.store(add(builder, builder.load(running), vector), running)

    _sweep(builder, _size(builder, *values), step)


def _sweep(builder: Builder, size: Value, body: Callable[[Value, Value | None], None]) -> None:
    """Emit `body(offset, mask)` for each whole vector of a row, then for the masked rest."""
    number = size.type
    rest = builder.and_(size, number(LANES - 1))
    whole = builder.sub(size, rest)
    with cgutils.for_range_slice(builder, number(0), whole, number(LANES)) as (offset, _):
        body(offset, None)
        latch = builder.block
    _unroll_only_whole(latch)
    with builder.if_then(cgutils.is_true(builder, rest)):
        body(whole, lanes.first_lanes(builder, rest))


def _unroll_only_whole(latch: ir.Block) -> None:
    """Keep LLVM from reshaping a loop before inlining has made its length a constant."""
    module = latch.module
    hints = [["llvm.loop.unroll.runtime.disable"], ["llvm.loop.isvectorized", cgutils.int32_t(1)]]
    operands = [module.add_metadata(hint) for hint in hints]
    loop = ir.MDValue(module, [], name=str(len(module.metadata)))
    loop.operands = (loop, *operands)
    latch.terminator.set_metadata("llvm.loop", loop)


def _operands(builder: Builder, kind: _Expression, value: Value) -> list[_Typed]:
    return [(operand, builder.extract_value(value, i)) for i, operand in enumerate(kind.operands)]


def _evaluate(
    builder: Builder, kind: Any, value: Value, at: Value, mask: Value | None, member: int = 0
) -> Value:
    if isinstance(kind, _Stack):
        first, step, count = cgutils.unpack_tuple(builder, value, 3)
        # A member that the stack lacks reads its first row, and nothing beyond the stack.
        index = count.type(_LAYOUTS[kind.layout][member])
        exists = builder.icmp_signed(">", count, index)
        start = builder.select(exists, builder.mul(step, index), step.type(0))
        return _evaluate(builder, kind.row, first, builder.add(start, at), mask)
    if isinstance(kind, _Stored):
        pointer = builder.gep(builder.extract_value(value, 0), [at])
        return lanes.load(builder, pointer, mask, kind.tag)
    if isinstance(kind, _Expression):
        operands = _operands(builder, kind, value)
        _, emit = _OPERATIONS[kind.operation]
        return emit(builder, *(_evaluate(builder, *o, at, mask, member) for o in operands))
    return value if isinstance(kind, _Held) else lanes.broadcast(builder, value)


def _layouts(kind: Any) -> list[str]:
    """Of each stack in an expression."""
    if isinstance(kind, _Stack):
        return [kind.layout]
    return [layout for operand in getattr(kind, "operands", ()) for layout in _layouts(operand)]


def _first(builder: Builder, wanted: type, kind: Any, value: Value) -> Value | None:
    """The first row of some type in an expression."""
    if isinstance(kind, wanted):
        return value
    if isinstance(kind, _Stack):
        return _first(builder, wanted, kind.row, builder.extract_value(value, 0))
    operands = _operands(builder, kind, value) if isinstance(kind, _Expression) else ()
    found = (_first(builder, wanted, *operand) for operand in operands)
    return next((row for row in found if row is not None), None)


def _size(builder: Builder, kind: Any, value: Value) -> Value | None:
    stored = _first(builder, _Stored, kind, value)
    return None if stored is None else builder.extract_value(stored, 1)


def _assign(context: Any, builder: Builder, target: _Typed, source: _Typed) -> None:
    (stored, span), (kind, value) = target, source
    if not isinstance(kind, _RowType):
        value = context.cast(builder, value, kind, types.float32)
    data, size = builder.extract_value(span, 0), builder.extract_value(span, 1)

    def write(offset: Value, mask: Value | None) -> None:
        vector = _evaluate(builder, kind, value, offset, mask)
        lanes.store(builder, vector, builder.gep(data, [offset]), mask, stored.tag)

    _sweep(builder, size, write)


def _combine(context: Any, builder: Builder, kind: _Expression, given: Any, args: Any) -> Value:
    operands = zip(args, given, kind.operands, strict=True)
    return cgutils.make_anonymous_struct(builder, [context.cast(builder, *o) for o in operands])


def _define_operation(operation: Any, arity: int) -> None:
    def result(*operands: Any) -> _Expression | None:
        has_row = any(isinstance(operand, _RowType) for operand in operands)
        return _Expression(operation, operands) if has_row else None

    def generate(context: Any, builder: Builder, signature: Any, args: Any) -> Value:
        return _combine(context, builder, signature.return_type, signature.args, args)

    if arity == 1:
        type_callable(operation)(lambda _: lambda x: result(x))
        lower_builtin(operation, _RowType)(generate)
    else:
        type_callable(operation)(lambda _: lambda a, b: result(a, b))
        for kinds in ((_RowType, _RowType), (_RowType, types.Number), (types.Number, _RowType)):
            lower_builtin(operation, *kinds)(generate)


def _define_in_place(in_place: Any, operation: Any) -> None:
    def generate(context: Any, builder: Builder, signature: Any, args: Any) -> Value:
        kind = _Expression(operation, signature.args)
        value = _combine(context, builder, kind, signature.args, args)
        _assign(context, builder, (signature.args[0], args[0]), (kind, value))
        return args[0]

    type_callable(in_place)(lambda _: lambda row, value: row if isinstance(row, _Stored) else None)
    lower_builtin(in_place, _Stored, types.Any)(generate)


for _operation, (_arity, _) in _OPERATIONS.items():
    _define_operation(_operation, _arity)
for _in_place, _operation in _IN_PLACE.items():
    _define_in_place(_in_place, _operation)


@type_callable(operator.getitem)
def _type_get(_: Any) -> Any:
    def result(stored: Any, index: Any) -> Any:
        if isinstance(stored, _Stored):
            return stored if isinstance(index, types.SliceType) else types.float32
        return stored if isinstance(stored, _Stack) and isinstance(index, types.SliceType) else None

    return result


@type_callable(operator.setitem)
def _type_set(_: Any) -> Any:
    return lambda stored, index, value: types.void if isinstance(stored, _Stored) else None


def _element(context: Any, builder: Builder, signature: Any, args: Any) -> Value:
    index = context.cast(builder, args[1], signature.args[1], types.intp)
    return builder.gep(builder.extract_value(args[0], 0), [index])


@lower_builtin(operator.getitem, _Stored, types.Integer)
def _get_element(context: Any, builder: Builder, signature: Any, args: Any) -> Value:
    return signature.args[0].tag(builder.load(_element(context, builder, signature, args)))


@lower_builtin(operator.setitem, _Stored, types.Integer, types.Number)
def _set_element(context: Any, builder: Builder, signature: Any, args: Any) -> None:
    value = context.cast(builder, args[2], signature.args[2], types.float32)
    signature.args[0].tag(builder.store(value, _element(context, builder, signature, args)))


@lower_builtin(operator.getitem, _Stored, types.SliceType)
def _get_slice(context: Any, builder: Builder, signature: Any, args: Any) -> Value:
    bounds = context.make_helper(builder, signature.args[1], args[1])
    size = builder.extract_value(args[0], 1)
    is_open = builder.icmp_signed("==", bounds.stop, size.type(types.intp.maxval))
    stop = builder.select(is_open, size, bounds.stop)
    data = builder.gep(builder.extract_value(args[0], 0), [bounds.start])
    return cgutils.make_anonymous_struct(builder, [data, builder.sub(stop, bounds.start)])


@lower_builtin(operator.getitem, _Stack, types.SliceType)
def _get_slice_of_each(context: Any, builder: Builder, signature: Any, args: Any) -> Value:
    first = _get_slice(context, builder, signature, (builder.extract_value(args[0], 0), args[1]))
    return builder.insert_value(args[0], first, 0)


@lower_builtin(operator.setitem, _Stored, types.SliceType, types.Any)
def _set_slice(context: Any, builder: Builder, signature: Any, args: Any) -> None:
    target = _get_slice(context, builder, signature, args)
    _assign(context, builder, (signature.args[0], target), (signature.args[2], args[2]))


@type_callable(len)
def _type_len(_: Any) -> Any:
    return lambda stored: types.intp if isinstance(stored, _Stored) else None


@lower_builtin(len, _Stored)
def _len(context: Any, builder: Builder, signature: Any, args: Any) -> Value:
    return builder.extract_value(args[0], 1)
