"""Bytes to numbered lines. Files are read once, so pipes do too, and known by their content."""

import codecs
import io
import itertools
import logging
import re
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from pbg_rs.errors import UserError
from pbg_rs.ingest.batches import Batch
from pbg_rs.ingest.source import Source

logger = logging.getLogger(__name__)

MAX_LINE = 2_000_000
MAX_PREAMBLE = 10_000_000

_BLOCK = MAX_LINE  # so that only a block's last line can be too long
_SAMPLE_LINES = 200
_NO_DATA = r"^[ \t,;]*$|^[#%] "
_TOO_LONG = f"the line is over the limit of {MAX_LINE:,} characters"
_NAME_ENCODING = "Save it as UTF-8, or name its encoding: --encoding cp1252 or --encoding utf-16"
_BOM = "\ufeff"
# Arrow checks a stream to its end. DuckDB does not, and Python's bz2 drops a damaged later stream.
_COMPRESSIONS = {"gzip": rb"\x1f\x8b", "zstd": rb"\x28\xb5\x2f\xfd|P\*M\x18", "bz2": rb"BZh\d1AY"}
_NOT_TEXT = {
    r"PK\x03\x04": "a zip archive or a workbook. Unpack it, or save the sheet as CSV",
    r"\x007zXZ": "compressed with xz. Unpack it, or compress it with gzip, zstd or bzip2",
    r"PAR1\x15": "Parquet, which cannot be read from a pipe or compressed. Give the file itself",
    r"(?s).{200,257}ustar(\x0000|  \x00)": "a tar archive. Unpack it, and name the files in it",
    r"version https://git-lfs\.": "a Git LFS pointer, not the data. Fetch that with `git lfs pull`",
}

# No text has NUL, so it can mark undecodable bytes until their line is known.
codecs.register_error("pbg_rs.nul", lambda error: ("\0", error.end))


def read_lines(source: Source, path: Path) -> Iterator[Batch]:
    """Batches of `line` and `text`, from the first line that the user has not skipped."""
    source.is_text = True
    encoding, number = source.options.encoding, 1
    not_text = f"this is not {encoding} text"
    for block in _read_blocks(path, encoding):
        if number == 1 and (kinds := [k for mark, k in _NOT_TEXT.items() if re.match(mark, block)]):
            raise UserError(f"{path} is {kinds[0]}.")
        if _BOM in block:  # joining files leaves one on later lines too
            block = block.removeprefix(_BOM).replace(f"\n{_BOM}", "\n")
        text = pc.split_pattern(pa.array([block], pa.string()), "\n").values[:-1]
        lines = pa.record_batch({"line": np.arange(number, number + len(text)), "text": text})
        lines = lines[max(0, source.options.skip + 1 - number) :]
        number += len(text)
        if len(lines) and len(text[-1].as_py()) > MAX_LINE:
            lines = source.reject(lines, pc.equal(lines["line"], number - 1), lambda _: _TOO_LONG)
        if "\0" in block:
            lines = source.reject(
                lines, pc.match_substring(lines["text"], "\0"), lambda _: not_text, _NAME_ENCODING
            )
        if len(lines):
            yield lines


def sample_lines(source: Source, lines: Iterator[Batch]) -> tuple[Batch, Iterator[Batch]]:
    """The first lines that are not empty, up to a good number with data; and all of `lines`."""
    seen: list[Batch] = []
    sample = pa.record_batch({"line": np.empty(0, int), "text": pa.array([], pa.string())})
    wanted = _SAMPLE_LINES
    for batch in lines:
        seen.append(batch)
        batch = batch.filter(pc.not_equal(batch["text"], ""))
        is_other = pc.match_substring_regex(batch["text"], _NO_DATA).to_numpy(False)
        data = np.flatnonzero(~is_other)[:wanted]
        others = np.flatnonzero(is_other)[: max(0, _SAMPLE_LINES - len(sample))]
        sample = pa.concat_batches([sample, batch.take(np.union1d(data, others))])
        wanted -= len(data)
        is_far = sum(batch["text"].nbytes - 3 * len(batch) for batch in seen) > MAX_PREAMBLE
        if is_far and wanted == _SAMPLE_LINES:
            raise UserError(
                f"{source.name} has no row in its first {MAX_PREAMBLE:,} bytes, only comments and "
                "blank lines. If rows follow, pass over those lines with --skip."
            )
        if is_far or (wanted < _SAMPLE_LINES and len(seen) > 1) or not wanted:
            break
    return sample, itertools.chain(seen, lines)


def may_be_data(line: str) -> bool:
    return not re.match(_NO_DATA, line)


def _read_blocks(path: Path, encoding: str) -> Iterator[str]:
    """Whole lines, each ending in a line feed. A line that is too long is cut past the limit."""
    if not path.exists():
        raise UserError(f"{path} does not exist.")
    with path.open("rb") as file:
        start = file.peek()
        codec = next((name for name, mark in _COMPRESSIONS.items() if re.match(mark, start)), None)
        if codec == "zstd" and re.match(rb"\x28...(.)", start, re.S) and not start[4] & 4:
            logger.warning("%s was compressed without a checksum, so damage may not show.", path)
        stream = pa.input_stream(file, compression=codec) if codec else file
        text = io.TextIOWrapper(stream, encoding, errors="pbg_rs.nul")
        try:
            while block := text.read(_BLOCK):
                block += (rest := text.readline(MAX_LINE + 1))
                yield block if block.endswith("\n") else block + "\n"
                while rest and not rest.endswith("\n"):
                    rest = text.readline(_BLOCK)
        except UnicodeError as error:
            raise UserError(
                f"{path} is not {encoding} text ({error}). Try --encoding utf-16-le."
            ) from None
        except OSError as error:
            raise UserError(f"{path} is damaged or cut short: {error}") from None
