"""Arithmetic on sixteen floats at once, as LLVM instructions.

LLVM maps a vector of this width onto whatever the processor has: AVX-512, AVX2 or NEON.
"""

import functools
import itertools
import math
from collections.abc import Callable, Iterator, Sequence

from llvmlite import ir
from numba.core import cgutils
from numba.core.registry import cpu_target

LANES = 16
FLOAT = ir.FloatType()
FLOATS = ir.VectorType(FLOAT, LANES)
_INT = ir.IntType(32)
_INTS = ir.VectorType(_INT, LANES)
_FUSABLE = ("contract",)
_MANTISSA_BITS = 23
_EXPONENT_BIAS = 127

type Builder = ir.IRBuilder
type Value = ir.Value
type Tag = Callable[[Value], Value]  # says of a load or store what it cannot overlap


@functools.cache
def has_feature(name: str) -> bool:
    """Whether the processor that Numba compiles for has an extension, such as avx512f."""
    _, _, features = cpu_target.target_context.codegen().magic_tuple()
    return f"+{name}" in features.split(",")


def constant(value: float, vector: ir.VectorType = FLOATS) -> Value:
    return ir.Constant(vector, [value] * LANES)


def broadcast(builder: Builder, scalar: Value) -> Value:
    vector = ir.Constant(ir.VectorType(scalar.type, LANES), None)
    first = builder.insert_element(vector, scalar, _INT(0))
    return builder.shuffle_vector(first, vector, constant(0, _INTS))


def first_lanes(builder: Builder, count: Value) -> Value:
    """A mask that selects `count` lanes."""
    limit = broadcast(builder, builder.trunc(count, _INT))
    return builder.icmp_signed("<", _numbers(range(LANES)), limit)


def load(builder: Builder, pointer: Value, mask: Value | None, tag: Tag) -> Value:
    if mask is None:
        return tag(builder.load(builder.bitcast(pointer, FLOATS.as_pointer()), align=4))
    parts = []
    for _, at, own in _masked_parts(builder, pointer, mask):
        zeros = ir.Constant(ir.VectorType(FLOAT, own.type.count), None)
        name = f"masked.load.v{own.type.count}f32.p0"
        parts.append(tag(_call(builder, name, zeros.type, at, _INT(4), own, zeros)))
    while len(parts) > 1:
        both = _numbers(range(2 * parts[0].type.count))
        pairs = itertools.batched(parts, 2, strict=True)
        parts = [builder.shuffle_vector(a, b, both) for a, b in pairs]
    return parts[0]


def store(builder: Builder, value: Value, pointer: Value, mask: Value | None, tag: Tag) -> None:
    if mask is None:
        tag(builder.store(value, builder.bitcast(pointer, FLOATS.as_pointer()), align=4))
        return
    for picked, at, own in _masked_parts(builder, pointer, mask):
        part, name = (
            builder.shuffle_vector(value, value, picked),
            f"masked.store.v{own.type.count}f32.p0",
        )
        tag(_call(builder, name, ir.VoidType(), part, at, _INT(4), own))


def _masked_parts(builder: Builder, pointer: Value, mask: Value) -> Iterator[tuple[Value, ...]]:
    """The lanes, address and mask of each. Before AVX-512 a masked store is slow, and holds up the
    next load. In quarters, LLVM needs no mask for a length that is a constant multiple of 4."""
    size = LANES if has_feature("avx512f") else LANES // 4
    for first in range(0, LANES, size):
        picked, at = _numbers(range(first, first + size)), builder.gep(pointer, [_INT(first)])
        at = builder.bitcast(at, ir.VectorType(FLOAT, size).as_pointer())
        yield picked, at, builder.shuffle_vector(mask, mask, picked)


def _numbers(values: Sequence[int]) -> Value:
    return ir.Constant(ir.VectorType(_INT, len(values)), list(values))


def store_quarter(builder: Builder, value: Value, quarter: int, pointer: Value) -> Value:
    part = builder.shuffle_vector(value, value, _numbers(range(4 * quarter, 4 * quarter + 4)))
    return builder.store(part, builder.bitcast(pointer, part.type.as_pointer()), align=4)


def prefetch(builder: Builder, pointer: Value) -> None:
    read, second_cache, data = _INT(0), _INT(2), _INT(1)
    _call(builder, "prefetch.p0", ir.VoidType(), pointer, read, second_cache, data)


def reduce_lanes(builder: Builder, vector: Value, combine: Callable = ir.IRBuilder.fadd) -> Value:
    """The sum of the lanes, or another combination of them, in a fixed order."""
    while half := vector.type.count // 2:
        masks = (_numbers(range(first, first + half)) for first in (0, half))
        vector = combine(builder, *(builder.shuffle_vector(vector, vector, m) for m in masks))
    return builder.extract_element(vector, _INT(0))


def add_lanes_of_each(builder: Builder, vectors: Sequence[Value]) -> Value:
    """Lane i is the sum of vector i's lanes. It costs a quarter as much as summing each alone."""
    while half := len(vectors) // 2:
        # Each vector holds runs of 2 × half partial sums. Two merge into one, with shorter runs.
        low = [lane for lane in range(2 * LANES) if lane // half % 2 == 0]
        masks = [_numbers([lane + shift for lane in low]) for shift in (0, half)]
        vectors = [
            builder.fadd(*(builder.shuffle_vector(a, b, mask) for mask in masks))
            for a, b in zip(vectors[::2], vectors[1::2], strict=True)
        ]
    return vectors[0]


def add(builder: Builder, a: Value, b: Value) -> Value:
    return builder.fadd(a, b, flags=_FUSABLE)


def accumulate(builder: Builder, running: Value, term: Value) -> Value:
    """An addition that may be reordered, so that a long sum need not wait on each term."""
    return builder.fadd(running, term, flags=(*_FUSABLE, "reassoc", "nsz"))


def subtract(builder: Builder, a: Value, b: Value) -> Value:
    return builder.fsub(a, b, flags=_FUSABLE)


def multiply(builder: Builder, a: Value, b: Value) -> Value:
    return builder.fmul(a, b, flags=_FUSABLE)


def maximum(builder: Builder, a: Value, b: Value) -> Value:
    """Keeps a NaN in `a`, so that a run that diverges is noticed."""
    return builder.select(builder.fcmp_ordered("<", a, b), b, a)


def sign(builder: Builder, x: Value) -> Value:
    unit = _call(builder, "copysign.v16f32", FLOATS, constant(1), x)
    return builder.select(builder.fcmp_unordered("!=", x, constant(0)), unit, constant(0))


def exp(builder: Builder, x: Value) -> Value:
    """exp(x) = 2ⁿ exp(rest), for x ≤ 88. Below −87 it is 0."""
    x = maximum(builder, x, constant(-88))
    n = _call(builder, "rint.v16f32", FLOATS, multiply(builder, x, constant(1 / math.log(2))))
    rest = subtract(builder, x, multiply(builder, n, constant(math.log(2))))
    series = _polynomial(builder, rest, [1 / math.factorial(k) for k in range(7)])
    exponent = builder.add(builder.fptosi(n, _INTS), constant(_EXPONENT_BIAS, _INTS))
    power = builder.bitcast(builder.shl(exponent, constant(_MANTISSA_BITS, _INTS)), FLOATS)
    return multiply(builder, series, power)


def log(builder: Builder, x: Value) -> Value:
    """log(2ⁿ m) = n log 2 + 2 artanh((m − 1) / (m + 1)), for finite x > 0."""
    bits, shift = builder.bitcast(x, _INTS), constant(_MANTISSA_BITS, _INTS)
    n = builder.ashr(builder.sub(bits, builder.bitcast(constant(math.sqrt(0.5)), _INTS)), shift)
    m = builder.bitcast(builder.sub(bits, builder.shl(n, shift)), FLOATS)
    s = builder.fdiv(subtract(builder, m, constant(1)), add(builder, m, constant(1)))
    series = _polynomial(builder, multiply(builder, s, s), [2 / k for k in (1, 3, 5, 7)])
    whole = multiply(builder, builder.sitofp(n, FLOATS), constant(math.log(2)))
    return add(builder, whole, multiply(builder, s, series))


def pair_bfloats(builder: Builder, a: Value, b: Value) -> Value:
    """Each lane holds a's and b's, rounded to bfloat16."""
    high, low = (builder.add(builder.bitcast(x, _INTS), constant(0x8000, _INTS)) for x in (a, b))
    high, low = (
        builder.and_(high, constant(-0x10000, _INTS)),
        builder.lshr(low, constant(16, _INTS)),
    )
    return builder.bitcast(builder.or_(high, low), FLOATS)


def multiply_pairs(builder: Builder, a: Value, b: Value, running: Value | None = None) -> Value:
    """The sum of each lane's two bfloat16 products, added to `running`."""
    pairs = [builder.bitcast(x, _INTS) for x in (a, b)]
    running = constant(0) if running is None else running
    if has_feature("avx512bf16"):
        return _call(builder, "x86.avx512bf16.dpbf16ps.512", FLOATS, running, *pairs)
    for unpack, operand in ((builder.shl, 16), (builder.and_, -0x10000)):
        a, b = (builder.bitcast(unpack(x, constant(operand, _INTS)), FLOATS) for x in pairs)
        running = add(builder, running, multiply(builder, a, b))
    return running


def builtin(name: str) -> Callable[[Builder, Value], Value]:
    return lambda builder, x: _call(builder, f"{name}.v16f32", FLOATS, x)


def _polynomial(builder: Builder, x: Value, coefficients: Sequence[float]) -> Value:
    value = constant(coefficients[-1])
    for coefficient in reversed(coefficients[:-1]):
        value = add(builder, multiply(builder, value, x), constant(coefficient))
    return value


def _call(builder: Builder, name: str, result: ir.Type, *args: Value) -> Value:
    signature = ir.FunctionType(result, [arg.type for arg in args])
    function = cgutils.get_or_insert_function(builder.module, signature, f"llvm.{name}")
    return builder.call(function, args)
