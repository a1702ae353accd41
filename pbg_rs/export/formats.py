"""One table of named vectors in each format: written a batch at a time, and read whole."""

import io
import json
import math
import mmap
import re
import struct
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, BinaryIO, NamedTuple
from urllib.parse import quote, unquote

import numpy as np


class NamedVectors(NamedTuple):
    """`names` and `vectors` are iterators over batches of the same sizes."""

    rows: int
    width: int
    names: Iterator[list[str]]
    vectors: Iterator[np.ndarray]
    entity_type: str | None = None
    metric: str = "squared_l2"  # for a format that is an index


Files = dict[str, str]  # for the manifest: the names of the files that were written
Content = tuple[list[str] | None, np.ndarray]  # the names, if the file has them, and the floats


class Format(NamedTuple):
    write: Callable[[Path, str, NamedVectors], Files]  # given a folder and a stem for file names
    read: Callable[[io.FileIO, tuple[int, int]], Content]  # given the rows and the width
    layout: str  # for the manifest
    for_parameters: str  # the format that holds the relations' parameters


_FLOATS_AT_ONCE = 2**21
_FAISS_KINDS = {"dot": (b"IxFI", 0), "squared_l2": (b"IxF2", 1), "l1": (b"IxFl", 2)}


def write_npy_header(file: BinaryIO, dtype: str, shape: tuple[int, int]) -> None:
    header = {"descr": dtype, "fortran_order": False, "shape": shape}
    np.lib.format.write_array_header_1_0(file, header)


def write_npy(folder: Path, stem: str, table: NamedVectors) -> Files:
    with (folder / f"{stem}.npy").open("wb") as file:
        write_npy_header(file, "<f4", (table.rows, table.width))
        _write_floats(file, table)
    return {"vectors": f"{stem}.npy", **_write_names(folder, stem, table)}


def write_faiss(folder: Path, stem: str, table: NamedVectors) -> Files:
    """A flat index is a header and the floats. FAISS itself would first hold them all in memory."""
    kind, metric = _FAISS_KINDS[table.metric]
    unused, is_trained = 2**20, True
    with (folder / f"{stem}.faiss").open("wb") as file:
        file.write(kind + struct.pack("<iq", table.width, table.rows))
        file.write(struct.pack("<qq?i", unused, unused, is_trained, metric))
        if table.metric == "l1":
            file.write(struct.pack("<f", 0))  # the metric's argument
        file.write(struct.pack("<Q", table.rows * table.width))
        _write_floats(file, table)
    names = _write_names(folder, stem, table)
    return {"vectors": f"{stem}.faiss", **names, "index_metric": table.metric}


def write_parquet(folder: Path, stem: str, table: NamedVectors) -> Files:
    import pyarrow as pa
    import pyarrow.parquet as pq

    vector = pa.list_(pa.field("element", pa.float32(), nullable=False), table.width)
    kinds = {"name": pa.string(), "type": pa.string(), "vector": vector}
    if table.entity_type is None:
        del kinds["type"]
    schema = pa.schema([pa.field(*kind, nullable=False) for kind in kinds.items()])
    # Embeddings neither repeat nor compress.
    plain = {"compression": "none", "use_dictionary": ["type"], "write_statistics": ["type"]}
    with pq.ParquetWriter(folder / f"{stem}.parquet", schema, **plain) as writer:
        for names, vectors in _small_batches(table):
            columns = {
                "name": names,
                "type": pa.repeat(table.entity_type, len(names)),
                "vector": pa.FixedSizeListArray.from_arrays(vectors.ravel(), type=vector),
            }
            writer.write_table(pa.table(columns, schema))
    return {"vectors": f"{stem}.parquet"}


def write_tsv(folder: Path, stem: str, table: NamedVectors) -> Files:
    with (folder / f"{stem}.tsv").open("wb") as file:
        _write_lines(file, table, "\t", _quote_if_needed)
    return {"vectors": f"{stem}.tsv"}


def write_word2vec(folder: Path, stem: str, table: NamedVectors) -> Files:
    with (folder / f"{stem}.txt").open("wb") as file:
        file.write(f"{table.rows} {table.width}\n".encode())
        _write_lines(file, table, " ", _percent_encode)
    return {"vectors": f"{stem}.txt"}


def read_floats(file: io.FileIO, shape: tuple[int, int]) -> Content:
    return None, map_end(file, "<f4", shape)


def map_end(file: io.FileIO, dtype: str, shape: tuple[int, int]) -> np.ndarray:
    """The array that follows a file's header."""
    mapping = mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)
    start = len(mapping) - math.prod(shape) * np.dtype(dtype).itemsize
    array = np.frombuffer(mapping, dtype, offset=start).reshape(shape)
    return np.require(array, requirements=["ALIGNED"])  # FAISS's header has an odd length


def read_parquet(file: io.FileIO, _: tuple[int, int]) -> Content:
    import pyarrow.parquet as pq

    table = pq.ParquetFile(file, pre_buffer=False).read(["name", "vector"])
    floats = [chunk.flatten().to_numpy() for chunk in table["vector"].chunks]
    return table["name"].to_pylist(), floats[0] if len(floats) == 1 else np.concatenate(floats)


def read_tsv(file: io.FileIO, shape: tuple[int, int]) -> Content:
    return _read_lines(file, shape[1], 0, delimiter="\t", newlines_in_values=True)


def read_word2vec(file: io.FileIO, shape: tuple[int, int]) -> Content:
    names, floats = _read_lines(file, shape[1], 1, delimiter=" ", quote_char=False)
    return [*map(unquote, names)], floats


_NAMES_APART = "`names` is a JSON list of the entities' names."

FORMATS = {
    "parquet": Format(
        write_parquet, read_parquet, "Columns name, type (of entities) and vector.", "parquet"
    ),
    "npy": Format(write_npy, read_floats, f"A float32 matrix. {_NAMES_APART}", "npy"),
    "tsv": Format(
        write_tsv,
        read_tsv,
        "UTF-8, no header: a name and its floats. A name that holds a tab, a line break or a "
        "double quote is quoted as in CSV.",
        "tsv",
    ),
    "word2vec": Format(
        write_word2vec,
        read_word2vec,
        "word2vec's text format. Whitespace and % in names are percent-encoded, which "
        "urllib.parse.unquote reverses. Parameters are .npy matrices.",
        "npy",
    ),
    "faiss": Format(
        write_faiss,
        read_floats,
        f"A flat FAISS index, whose ids are row numbers. {_NAMES_APART} Parameters and queries "
        "are .npy matrices.",
        "npy",
    ),
}


def write_table(folder: Path, format: str, stem: str, table: NamedVectors) -> dict[str, Any]:
    """Returns the table's entry in a manifest."""
    return {**FORMATS[format].write(folder, stem, table), "rows": table.rows, "width": table.width}


def _write_floats(file: BinaryIO, table: NamedVectors) -> None:
    for vectors in table.vectors:
        file.write(np.ascontiguousarray(vectors, "<f4").data)


def _write_names(folder: Path, stem: str, table: NamedVectors) -> Files:
    if table.entity_type is None:
        return {}  # relations are listed once, for all their parameters
    path = folder / f"{stem}.names.json"
    with path.open("w") as file:
        file.write("[")
        for number, names in enumerate(filter(None, table.names)):
            file.write(", " * bool(number) + json.dumps(names)[1:-1])
        file.write("]\n")
    return {"names": path.name}


def _write_lines(
    file: BinaryIO, table: NamedVectors, separator: str, escape: Callable[[str], str]
) -> None:
    """Arrow prints each float with the fewest digits that read back as the same float32."""
    import pyarrow as pa
    import pyarrow.compute as pc

    for names, vectors in _small_batches(table):
        floats = pa.array(vectors.ravel()).cast(pa.string())
        starts = np.arange(0, vectors.size + 1, table.width, dtype=np.int32)
        rows = pc.binary_join(pa.ListArray.from_arrays(starts, floats), separator).to_pylist()
        lines = (f"{escape(name)}{separator}{row}\n" for name, row in zip(names, rows, strict=True))
        file.write("".join(lines).encode())


def _read_lines(
    file: io.FileIO, width: int, skip: int, **parsing: Any
) -> tuple[list[str], np.ndarray]:
    import pyarrow as pa
    from pyarrow import csv

    types = {"name": pa.string()} | {str(place): pa.float32() for place in range(width)}
    file.seek(0)
    names, *floats = csv.read_csv(
        pa.BufferReader(file.readall()),
        csv.ReadOptions(column_names=[*types], skip_rows=skip, block_size=2**26),
        csv.ParseOptions(**parsing),
        csv.ConvertOptions(column_types=types),
    ).columns
    return names.to_pylist(), np.stack([column.to_numpy() for column in floats], axis=1)


def _small_batches(table: NamedVectors) -> Iterator[tuple[list[str], np.ndarray]]:
    step = max(_FLOATS_AT_ONCE // table.width, 1)
    for names, vectors in zip(table.names, table.vectors, strict=True):
        for start in range(0, len(names), step):
            yield names[start : start + step], vectors[start : start + step]


def _quote_if_needed(name: str) -> str:
    return '"' + name.replace('"', '""') + '"' if re.search('["\t\r\n]', name) else name


def _percent_encode(name: str) -> str:
    return re.sub(r"[\s%]", lambda match: quote(match[0]), name)
