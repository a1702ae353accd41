"""Names and triples, in the forms in which Python programs hold them."""

import numbers
import os
from collections.abc import Iterable
from typing import Any

from pbg_rs.errors import UserError
from pbg_rs.inference.names import Column


def is_source(value: object) -> bool:
    """Whether it is a file, a frame or a list of dictionaries, whose keys head its columns."""
    if isinstance(value, list | tuple):
        return bool(value) and isinstance(value[0], dict)
    return isinstance(value, str | os.PathLike) or hasattr(value, "columns")


def is_one(value: object) -> bool:
    return isinstance(value, str) or not isinstance(value, Iterable)


def as_names(values: Any, may_be_none: bool = False) -> list[Any]:
    """From one name, a list, or a column of pandas, polars, Arrow or NumPy."""
    if hasattr(values, "columns"):
        raise UserError("Give one column of names here, not a whole table.")
    if hasattr(values, "to_pylist"):
        values = values.to_pylist()
    names = [values] if is_one(values) else list(values)
    for place, name in enumerate(names):
        if not (isinstance(name, str) or (name is None and may_be_none)):
            if not isinstance(name, numbers.Integral) or isinstance(name, bool):
                raise UserError(f"Names are text or integers, and {name!r} is neither.")
            names[place] = str(name)
    return names


def as_triples(rows: Any) -> tuple[Column, Column, Column]:
    """The columns of a list of tuples."""
    rows = list(rows)
    if any(is_one(row) or isinstance(row, dict) or len(row) != 3 for row in rows):
        raise UserError("Triples are a file, a frame, or a list of (head, relation, tail).")
    heads, relations, tails = (as_names([row[part] for row in rows]) for part in range(3))
    return heads, relations, tails
