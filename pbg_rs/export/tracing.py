"""A model's formula as text, found by running the model's own code on arrays that record it."""

import ast
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np
from numpy.lib.mixins import NDArrayOperatorsMixin

_OPERATORS: dict[np.ufunc, str] = {
    np.add: "+",
    np.subtract: "-",
    np.multiply: "*",
    np.divide: "/",
    np.power: "**",
    np.matmul: "@",
}


class Term(NDArrayOperatorsMixin):
    """Acts as its `value` does, and keeps the source that computes it, in `pieces`."""

    def __init__(self, value: Any, *pieces: str | Term) -> None:
        self.value, self.pieces = value, pieces

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *inputs: Any, **options: Any) -> Term:
        if method != "__call__" or options:
            return NotImplemented
        if ufunc in _OPERATORS:
            left, right = inputs
            value = ufunc(_value(left), _value(right))
            if ufunc is np.add and 0 in (x for x in inputs if isinstance(x, int)):
                return self  # the offset of a model that has none
            if ufunc is np.multiply and isinstance(left, int) and abs(left) == 1:
                return self if left == 1 else -self  # a metric's sign
            return Term(value, "(", *_source(left), _OPERATORS[ufunc], *_source(right), ")")
        if ufunc is np.negative:
            return Term(-self.value, "(-", self, ")")
        return _call(["abs" if ufunc is np.absolute else ufunc.__name__], ufunc, *inputs)

    def __array_function__(self, function: Any, _: Any, inputs: Any, options: Any) -> Term:
        name = f"{function.__module__}.{function.__name__}".removeprefix("numpy.")
        return _call([name], function, *inputs, **options)

    def __array__(self, *_: Any, **__: Any) -> np.ndarray:
        raise TypeError("A plain array would forget how it was computed.")

    def __getitem__(self, index: Any) -> Term:
        indexes = index if isinstance(index, tuple) else (index,)
        return Term(self.value[_value(index)], self, "[", *_listed(indexes), "]")

    def __getattr__(self, name: str) -> Any:
        found = getattr(self.value, name)
        if name.startswith("_"):
            raise AttributeError(name)
        if callable(found):
            return partial(_call, [self, f".{name}"], found)
        return Term(found, self, f".{name}") if isinstance(found, np.ndarray) else found

    def __bool__(self) -> bool:
        raise TypeError("A formula cannot depend on the values that it is traced with.")


def write_out(results: Mapping[str, Term]) -> tuple[dict[str, str], dict[str, str]]:
    """Each result as an expression in NumPy's names, and the steps x1, x2, ... that they use."""
    uses: Counter[int] = Counter()
    names: dict[int, str] = {}
    steps: dict[str, str] = {}

    def count(term: Term) -> None:
        uses[id(term)] += 1
        for piece in term.pieces if uses[id(term)] == 1 else ():
            if isinstance(piece, Term):
                count(piece)

    def text(term: Term) -> str:
        if id(term) in names:
            return names[id(term)]
        source = "".join(p if isinstance(p, str) else text(p) for p in term.pieces)
        if uses[id(term)] == 1 or source.isidentifier():
            return source
        name = names[id(term)] = f"x{len(steps) + 1}"
        steps[name] = _tidy(source)
        return name

    for result in results.values():
        count(result)
    return {key: _tidy(text(result)) for key, result in results.items()}, steps


def _tidy(source: str) -> str:
    """Without the brackets that it does not need."""
    return ast.unparse(ast.parse(source))


def _call(callee: list[Any], function: Callable[..., Any], *inputs: Any, **options: Any) -> Term:
    value = function(*_value(inputs), **{key: _value(x) for key, x in options.items()})
    named = [piece for key, x in options.items() for piece in (f"{key}=", *_source(x), ",")]
    return Term(value, *callee, "(", *_listed(inputs), "," * bool(inputs), *named, ")")


def _value(argument: Any) -> Any:
    if isinstance(argument, list | tuple):
        return type(argument)(map(_value, argument))
    return argument.value if isinstance(argument, Term) else argument


def _source(argument: Any) -> Sequence[str | Term]:
    match argument:
        case Term():
            return [argument]
        case list():
            return ["[", *_listed(argument), "]"]
        case tuple():
            return ["(", *_listed(argument), "," * bool(argument), ")"]
        case slice():
            bounds = argument.start, argument.stop, argument.step
            return [":".join("" if bound is None else str(bound) for bound in bounds)]
        case np.ndarray() | np.generic():
            return [f"array({argument.tolist()!r})"]
    return ["..." if argument is Ellipsis else f"({argument!r})"]


def _listed(arguments: Sequence[Any]) -> Iterator[str | Term]:
    for place, argument in enumerate(arguments):
        yield "," * bool(place)
        yield from _source(argument)
