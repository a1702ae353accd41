"""N-Triples, N-Quads, and the Freebase dump, whose literals may be bare numbers."""

import functools
import re
from collections.abc import Iterator
from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc

from pbg_rs.errors import UserError
from pbg_rs.ingest.batches import Batch, in_threads
from pbg_rs.ingest.columns import ENDS, TRIPLE
from pbg_rs.ingest.source import Source

_IRI = r"<[^<>\s]+>"
_NODE = rf"{_IRI}|_:[^\s<]*[^\s<.]"
_LITERAL = rf'"(?:[^"\\]|\\.)*"(?:@[\w-]+|\^\^{_IRI})?|[-+\w][-+\w.:]*'
_STATEMENT = (
    rf"^\s*(?P<head>{_NODE})\s*(?P<relation>{_IRI})\s*(?:(?P<tail>{_NODE})|{_LITERAL})"
    rf"\s*(?:{_NODE})?\s*\.\s*(?:#.*)?$"
)
_NOTHING = r"^\s*(?:#.*)?$"
_ESCAPE = re.compile(r"\\u[0-9A-Fa-f]{4}|\\U[0-9A-Fa-f]{8}")


def recognises(source: Source, lines: list[str]) -> bool:
    first = next((line.strip() for line in lines if not re.match(_NOTHING, line)), "")
    if first.startswith(("@prefix ", "@base ")):
        raise UserError(f"{source.name} is Turtle. Convert it to N-Triples, with riot or rapper.")
    is_named = {".nt", ".nq"} & {*Path(source.name).suffixes} and first.startswith(("<", "_:"))
    is_rdf = is_named or pc.match_substring_regex(first, _STATEMENT).as_py()
    return bool(is_rdf) and "head" not in source.options.columns and "tail" in source.schema.roles


def read(source: Source, sample: Batch, lines: Iterator[Batch]) -> Iterator[Batch]:
    source.headings = ("subject", "predicate", "object")
    source.positions = {role: place for place, role in enumerate(TRIPLE)}
    return in_threads(functools.partial(_parse, source), lines)


def _parse(source: Source, lines: Batch) -> Batch:
    lines = lines.filter(pc.invert(pc.match_substring_regex(lines["text"], _NOTHING)))
    lines = lines.append_column("terms", pc.extract_regex(lines["text"], _STATEMENT))
    fault = "is not an N-Triples or N-Quads statement"
    lines = source.reject(
        lines, lines["terms"].is_null(), lambda row: f"{row['text'][:200]!r} {fault}"
    )
    lines = source.drop(lines, pc.equal(lines["terms"].field("tail"), ""), "literal")
    columns = {role: _unescape(pc.ascii_trim(lines["terms"].field(role), "<>")) for role in TRIPLE}
    for end in ENDS if source.blank_node_suffix else ():
        scoped = pc.binary_join_element_wise(columns[end], source.blank_node_suffix, "")
        columns[end] = pc.if_else(pc.starts_with(columns[end], "_:"), scoped, columns[end])
    return pa.record_batch({"line": lines["line"], **columns})


def _unescape(names: pa.Array) -> pa.Array:
    """An IRI is the same whether it has a letter or the letter's escape."""
    is_escaped = pc.match_substring(names, "\\")
    plain = [_ESCAPE.sub(_letter, name) for name in names.filter(is_escaped).to_pylist()]
    return pc.replace_with_mask(names, is_escaped, pa.array(plain, pa.string())) if plain else names


def _letter(escape: re.Match[str]) -> str:
    code = int(escape[0][2:], 16)
    return escape[0] if code > 0x10FFFF or 0xD800 <= code < 0xE000 else chr(code)
