"""What a field may hold."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from pbg_rs.ingest.batches import Batch, replace_column
from pbg_rs.ingest.columns import EDGES, ENDS
from pbg_rs.ingest.roles import LABELS, NUMBER, TRUE_LABELS
from pbg_rs.ingest.source import Source

MAX_NAME = 10_000


def check_values(source: Source, batch: Batch) -> Batch:
    """The rows whose fields suit their roles, with labels as booleans and weights as floats."""
    for role in source.positions:
        check = {"label": _check_label, "weight": _check_weight}.get(role)
        batch = check(source, batch) if check else _check_name(source, batch, role)
    return batch


def _check_name(source: Source, batch: Batch, role: str) -> Batch:
    sizes = pc.binary_length(batch[role]).fill_null(0).to_numpy()
    # Counting bytes is free, and spares nearly all the counting of characters.
    if role != "text" and sizes.max(initial=0) > MAX_NAME:
        is_long = pc.greater(pc.utf8_length(batch[role]), MAX_NAME).fill_null(False)
        fault = f"the {role} is over the limit of {MAX_NAME:,} characters"
        batch = source.reject(batch, is_long, lambda _: fault)
    if role not in source.schema.may_be_empty and not sizes.all():
        is_empty = pc.equal(batch[role].fill_null(""), "")
        batch = source.reject(batch, is_empty, lambda _: f"the {role} is empty")
    if (prefix := source.options.type_prefix) and role in ENDS:
        is_bare = pc.less(pc.find_substring(batch[role], prefix), 1)
        fault = f"does not start with a type and {prefix!r}"
        batch = source.reject(batch, is_bare, lambda row: f"the {role} {row[role][:60]!r} {fault}")
    return batch


def _check_label(source: Source, batch: Batch) -> Batch:
    batch = replace_column(batch, "label", pc.ascii_lower(batch["label"].fill_null("")))
    bad = pc.invert(pc.is_in(batch["label"], pa.array(LABELS)))
    way = "give --label-column none" if source.schema == EDGES else "head it weight, in a header"
    fault = f"is not a label, 1 or -1 (to ignore the column, {way})"
    batch = source.reject(batch, bad, lambda row: f"{row['label'][:60]!r} {fault}")
    return replace_column(batch, "label", pc.is_in(batch["label"], pa.array(TRUE_LABELS)))


def _check_weight(source: Source, batch: Batch) -> Batch:
    text = pc.ascii_trim_whitespace(batch["weight"].fill_null(""))
    numbers = pc.if_else(pc.match_substring_regex(text, f"^{NUMBER}$"), text, "nan")
    weights = numbers.cast(pa.float32()).to_numpy()
    bad = ~(np.isfinite(weights) & (weights >= 0))
    fault = "is not a finite number, 0 or more (--weight-column none ignores the column)"
    batch = replace_column(batch, "weight", text)
    batch = source.reject(batch, bad, lambda row: f"the weight {row['weight'][:60]!r} {fault}")
    return replace_column(batch, "weight", np.abs(weights[~bad]))  # -0 is 0
