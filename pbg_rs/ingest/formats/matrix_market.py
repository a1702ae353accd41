"""Matrix Market's coordinate format: an edge from each entry's row to its column."""

import re
from collections.abc import Iterator

import pyarrow.compute as pc

from pbg_rs.errors import UserError
from pbg_rs.ingest.batches import Batch
from pbg_rs.ingest.formats import delimited
from pbg_rs.ingest.formats.dialect import Dialect
from pbg_rs.ingest.formats.layout import Layout
from pbg_rs.ingest.source import Source

_BANNER = r"(?i)%+MatrixMarket\s+matrix\s+coordinate\s+(pattern|real|integer)\s+(general|symmetric)"


def recognises(source: Source, lines: list[str]) -> bool:
    return "".join(lines[:1]).lower().lstrip("%").startswith("matrixmarket")


def read(source: Source, sample: Batch, lines: Iterator[Batch]) -> Iterator[Batch]:
    banner = re.match(_BANNER, sample["text"][0].as_py())
    rows = [row for row in Dialect(" ").rows(sample) if not row.text.startswith("%")]
    if not (banner and rows and re.fullmatch(r"(\s*\d{1,18}\b){3}\s*", rows[0].text)):
        raise UserError(
            f"{source.name}: Matrix Market is read in coordinate format, as pattern, real or "
            "integer, and general or symmetric, with a line of sizes. Save the matrix so."
        )
    height, width, entries = map(int, rows[0].fields)
    headings = ["from", "to", "weight"][: 2 if banner[1].lower() == "pattern" else 3]
    source.locate(headings, [headings], source.name)
    source.types = None if height == width else ("row", "column")
    layout, found = Layout(Dialect(" "), None, rows, len(headings), rows[0].line), 0
    for batch in delimited.select(source, layout, lines):
        found += len(batch)
        yield batch
        if banner[2].lower() == "symmetric":
            rows = batch.filter(pc.not_equal(batch["head"], batch["tail"]))
            yield rows.rename_columns({"head": "tail", "tail": "head"}).select(rows.column_names)
    source.check_count(entries, found)
