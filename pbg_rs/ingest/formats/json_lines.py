"""JSON Lines: an object, or an array, on each line."""

import json
from collections.abc import Iterator
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from pbg_rs.errors import UserError
from pbg_rs.ingest.batches import Batch
from pbg_rs.ingest.source import Source

# Numbers stay as they are written, because they may be names.
_decode = json.JSONDecoder(parse_int=str, parse_float=str, parse_constant=str).decode


def recognises(source: Source, lines: list[str]) -> bool:
    first = "".join(lines[:1]).strip()
    is_start = first in ("[", "{") or first.startswith(('[{"', '[["', "[ {"))
    record = _parse(first)
    values = record.values() if isinstance(record, dict) else record
    if is_start or (record and all(isinstance(value, list | dict) for value in values)):
        raise UserError(
            f"{source.name} is one JSON document. Save it as JSON Lines, an edge a line."
        )
    return bool(record) or any(line.startswith('{"') and _parse(line) for line in lines)


def read(source: Source, sample: Batch, lines: Iterator[Batch]) -> Iterator[Batch]:
    first = [record for record in map(_parse, sample["text"].to_pylist()) if record] or [{}]
    keys = list(dict.fromkeys(key for record in first for key in record))
    rows = [[_as_text(record.get(key)) or "" for key in keys] for record in first]
    is_named = all(isinstance(key, str) for key in keys)
    source.locate(keys if is_named else (), rows, source.place(sample["line"][0].as_py()))
    wanted = {role: keys[at] if at < len(keys) else None for role, at in source.positions.items()}
    for batch in lines:
        batch = batch.filter(pc.not_equal(pc.ascii_trim_whitespace(batch["text"]), ""))
        records = [*map(_parse, batch["text"].to_pylist())]
        for role, key in wanted.items():
            values = [_as_text(record.get(key)) for record in records]
            batch = batch.append_column(role, pa.array(values, pa.string()))
        late = set().union(*records).difference(keys)
        late = {key for key in late if _would_take_a_role(source, keys, key)}
        bad = np.array([not record or not late.isdisjoint(record) for record in records], bool)
        yield source.reject(batch, bad, _fault).drop_columns("text")


def _would_take_a_role(source: Source, keys: list[Any], key: Any) -> bool:
    """Whether the file would be read in another way if its first rows had this key too."""
    fields, is_named = [*map(str, [*(source.headings or keys), key])], bool(source.headings)
    positions, _ = source.schema.locate(fields, is_named, source.options.columns, source.name)
    return positions != source.positions


def _fault(row: dict[str, Any]) -> str:
    fault = (
        "has a field that the first rows lack" if _parse(row["text"]) else "is not a JSON object"
    )
    return f"{row['text'][:200]!r} {fault}"


def _parse(line: str) -> dict[Any, Any]:
    """An array's keys are its places. Empty for anything else."""
    try:
        record = _decode(line)
        if "\\u" in line:
            json.dumps(record, ensure_ascii=False).encode()  # half a surrogate pair is no text
    except ValueError, RecursionError:
        return {}
    if isinstance(record, list):
        return dict(enumerate(record))
    return record if isinstance(record, dict) else {}


def _as_text(value: object) -> str | None:
    if isinstance(value, bool):
        return str(value).lower()
    return value if isinstance(value, str) else None
