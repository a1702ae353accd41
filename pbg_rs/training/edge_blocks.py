"""The training edges in a scratch file, sorted so that any deal's buckets are quick to read.

A *block* is the edges of one chunk that join two slices.
"""

import itertools
import os
import threading
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Any, BinaryIO, NamedTuple

import numpy as np
import torch

from pbg_rs.kernels.batches import sort_by_key
from pbg_rs.sides import LHS, RHS
from pbg_rs.storage.edges import Bucket, Edges
from pbg_rs.training.run import Run
from pbg_rs.training.slices import Hand

ScratchFiles = Callable[[Callable[[BinaryIO], Any]], list[tuple[BinaryIO, Any]]]


class Chunk(NamedTuple):
    """The edges of one dealt bucket that one pass trains."""

    path: int
    number: int
    hand: Hand


class EdgeBlocks:
    def __init__(self, run: Run, scratch_files: ScratchFiles) -> None:
        self._run, slices = run, run.slices
        self._columns = 3 + any(map(run.graph.has_weights, run.edge_folders))
        # The middle axis parts the edges that are trained from those that are withheld.
        shape = len(run.edge_folders), run.chunks, 2, slices.count, slices.count
        self._blocks = np.zeros((*shape, 3), np.int64)  # the file, the first row, the rows
        self._files, written = zip(*scratch_files(self._write), strict=True)
        cut = slices.per_partition
        for file, chunks in enumerate(written):
            for path, number, (lhs, rhs), first, counts in chunks:
                blocks = np.broadcast_arrays(file, first + np.cumsum(counts) - counts, counts)
                place = path, number, ..., *(slice(p * cut, (p + 1) * cut) for p in (lhs, rhs))
                self._blocks[*place, :] = np.stack(blocks, -1).reshape(-1, cut, cut, 3)

    def read(
        self, chunk: Chunk, shifts: np.ndarray, is_withheld: bool = False
    ) -> tuple[Edges, np.ndarray | None]:
        """The edges, as uint32, and any weights.

        `shifts[type, slice]` is added to the indexes of a slice's entities.
        """
        places = np.array(list(itertools.product(chunk.hand.lhs, chunk.hand.rhs))).T
        blocks = self._blocks[chunk.path, chunk.number, int(is_withheld), *places]
        skipped, stops = (blocks[:, 2] * chunk.hand.shares.reshape(-1, 2).T).astype(np.int64)
        blocks[:, 1] += skipped
        blocks[:, 2] = counts = stops - skipped
        rows, at = np.empty((counts.sum(), self._columns), np.uint32), 0
        for file, first, count in blocks[counts > 0].tolist():
            self._read_rows(file, first, rows[at : at + count])
            at += count
        edges = Edges(*rows.T[:3])
        for side in (LHS, RHS) if shifts.any() else ():
            by_block = shifts[:, places[side]].astype(np.uint32)
            if len(by_block) == 1:
                edges.entities(side)[:] += by_block[0].repeat(counts)
            else:
                types = self._run.graph.type_ids[side][edges.rel]
                edges.entities(side)[:] += by_block[types, np.arange(len(counts)).repeat(counts)]
        return edges, rows[:, 3].view(np.float32) if self._columns > 3 else None

    def count(self, hand: Hand) -> int:
        """The edges between a hand's slices, in all chunks."""
        return int(self._blocks[..., np.array(hand.lhs)[:, None], hand.rhs, 2].sum())

    def close(self) -> None:
        for file in self._files:
            file.close()

    def _read_rows(self, file: int, first: int, rows: np.ndarray) -> None:
        rest, offset = rows.data.cast("B"), first * rows.strides[0]
        while rest:
            if not (count := os.preadv(self._files[file].fileno(), [rest], offset)):
                raise OSError(f"A scratch file in {self._run.folder} was cut short")
            rest, offset = rest[count:], offset + count

    def _write(self, file: BinaryIO) -> list[tuple]:
        """This rank's share of the stored chunks. Returns where each went."""
        run, writing = self._run, threading.Lock()

        def write(stored: tuple[int, int, Bucket]) -> tuple:
            rows, counts = self._sorted(*stored)
            with writing:
                first = file.tell() // (4 * self._columns)
                file.write(rows.data)
            return *stored, first, counts.tolist()

        paths, numbers = range(len(run.edge_folders)), range(run.chunks)
        chunks = list(itertools.product(paths, numbers, run.graph.buckets))
        with ThreadPoolExecutor(min(run.workers, 2)) as pool:
            return list(pool.map(write, chunks[run.rank :: run.config.num_machines]))

    def _sorted(self, path: int, number: int, bucket: Bucket) -> tuple[np.ndarray, np.ndarray]:
        """A stored chunk's rows, block after block, and how many each block has."""
        run, graph, cut = self._run, self._run.graph, self._run.slices.per_partition
        source = run.edge_folders[path], bucket, number, run.chunks
        edges, weights = graph.bucket_edges(*source), graph.bucket_weights(*source)
        places = [self._slices_in(bucket, side, edges) for side in (LHS, RHS)]
        edges = graph.by_index(bucket, edges)

        is_withheld = np.zeros(edges.size, np.int32)
        if withheld := int(edges.size * run.config.eval_fraction):
            # The same edges as PBG withholds.
            seed = torch.Generator().manual_seed(hash((path, number, *bucket)))
            is_withheld[torch.randperm(edges.size, generator=seed)[-withheld:].numpy()] = 1
        keys = (is_withheld * cut + places[LHS]) * cut + places[RHS]

        counts = np.bincount(keys, minlength=2 * cut**2)
        rows = np.empty((edges.size, self._columns), np.uint32)
        for column, out in zip(edges, rows.T, strict=False):
            sort_by_key(keys, counts.cumsum() - counts, column, out)
        if self._columns > 3:
            weights = np.ones(edges.size, np.float32) if weights is None else weights
            sort_by_key(keys, counts.cumsum() - counts, weights, rows[:, 3].view(np.float32))
        return rows, counts

    def _slices_in(self, bucket: Bucket, side: int, edges: Edges) -> np.ndarray | int:
        """Which of the stored partition's slices each edge has on a side."""
        slices, graph = self._run.slices, self._run.graph
        if slices.per_partition == 1:
            return 0
        sizes = graph.partition_sizes(bucket)[side][edges.rel]
        holders = slices.within_partition(edges.entities(side), sizes)
        if slices.is_cut.all():
            return holders.astype(np.int32)
        # An uncut type is in every bucket, so its edges take the blocks in turn.
        is_cut = slices.is_cut[graph.type_ids[side]][edges.rel]
        spread = np.arange(edges.size) // slices.per_partition**side % slices.per_partition
        return np.where(is_cut, holders, spread).astype(np.int32)
