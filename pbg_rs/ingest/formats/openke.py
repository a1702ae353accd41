"""OpenKE's folders: edges as `head tail relation` numbers, and two files that name the numbers."""

import dataclasses
import re
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from pbg_rs.errors import UserError
from pbg_rs.ingest.batches import Batch, replace_column
from pbg_rs.ingest.columns import Schema
from pbg_rs.ingest.formats import delimited, text
from pbg_rs.ingest.formats.dialect import Dialect
from pbg_rs.ingest.formats.layout import Layout
from pbg_rs.ingest.source import Source

_ENTITIES, _RELATIONS = "entity2id.txt", "relation2id.txt"
_NAME_FILES = {"head": _ENTITIES, "tail": _ENTITIES, "relation": _RELATIONS}
_NUMBER = r"\d{1,18}"


def split_file(folder: Path, split: str) -> Path | None:
    path = folder / f"{split}2id.txt"
    return path if recognises(path) and path.exists() else None


def recognises(path: Path) -> bool:
    return path.name.endswith("2id.txt") and path.with_name(_ENTITIES).exists()


def read(source: Source, path: Path) -> Iterator[Batch]:
    names = {file: _read_names(source, path.with_name(file)) for file in (_ENTITIES, _RELATIONS)}
    source.positions = {role: place for place, role in enumerate(_NAME_FILES)}
    layout = Layout(Dialect(" "), None, [], len(_NAME_FILES), 0)
    for batch in delimited.select(source, layout, _counted_lines(source, path)):
        for role, file in _NAME_FILES.items():
            batch = _look_up(source, batch, role, names[file])
        yield batch


def _look_up(source: Source, batch: Batch, role: str, names: Batch) -> Batch:
    ids, known = _numbers(batch[role]), names["id"].to_numpy()
    places = np.searchsorted(known, ids).clip(max=len(known) - 1)
    is_unknown = known[places] != ids
    fault = f"is not in {_NAME_FILES[role]} (the order of a row is head, tail, relation)"
    batch = source.reject(batch, is_unknown, lambda row: f"the {role} {row[role]!r} {fault}")
    return replace_column(batch, role, names["name"].take(places[~is_unknown]))


def _read_names(edges: Source, path: Path) -> Batch:
    """The columns `name` and `id`, in the order of the ids."""
    options = dataclasses.replace(edges.options, skip_bad_rows=False)
    source, batches = Source(str(path), Schema(("entity",)), options), []
    for lines in _counted_lines(source, path):
        # The name may hold the separator, so no CSV dialect fits.
        parts = pc.extract_regex(lines["text"], rf"^(?P<name>.*\S)\s+(?P<id>{_NUMBER})\s*$")
        source.reject(lines, parts.is_null(), lambda _: "expected a name and then its number")
        name, number = parts.field("name").cast(pa.large_string()), _numbers(parts.field("id"))
        batches.append(pa.record_batch({"line": lines["line"], "name": name, "id": number}))
    if not any(map(len, batches)):
        raise UserError(f"{path} has no rows.")
    return _sort_distinct(source, _sort_distinct(source, pa.concat_batches(batches), "name"), "id")


def _sort_distinct(source: Source, names: Batch, key: str) -> Batch:
    names = names.sort_by(key)
    is_twice = pc.equal(names[key][1:], names[key][:-1])
    source.reject(names[1:], is_twice, lambda row: f"the {key} {row[key]!r} is listed twice")
    return names


def _counted_lines(source: Source, path: Path) -> Iterator[Batch]:
    """The lines that are not blank, checked against the count that the first may give."""
    stated, found = None, 0
    for lines in text.read_lines(source, path):
        lines = lines.filter(pc.not_equal(pc.ascii_trim_whitespace(lines["text"]), ""))
        first = "".join(lines["text"][:1].to_pylist()).strip()
        if not found and stated is None and re.fullmatch(_NUMBER, first):
            stated, lines = int(first), lines[1:]
        found += len(lines)
        yield lines
    source.check_count(found if stated is None else stated, found)


def _numbers(digits: pa.Array) -> np.ndarray:
    """-1 for anything else."""
    is_number = pc.match_substring_regex(digits, f"^{_NUMBER}$")
    return pc.if_else(is_number, digits, None).cast(pa.int64()).fill_null(-1).to_numpy()
