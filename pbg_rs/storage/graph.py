"""An imported graph: its entities, relations and folders of edges."""

import itertools
from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

import numpy as np

from pbg_rs.errors import UserError, suggest
from pbg_rs.storage.edges import Bucket, Edges, bucket_file, count_edges, read_edges, read_weights
from pbg_rs.storage.files import read_json, read_manifest

MANIFEST = "graph.json"
MAX_PARTITIONS = 256
RELATION_COUNT = "dynamic_rel_count.txt"
RELATION_NAMES = "dynamic_rel_names.json"

LHS, RHS = 0, 1

_PIECE_EDGES = 2**17
_SMALL_BUCKET = 2**15

Result = TypeVar("Result")


def count_file(folder: Path, entity_type: str, partition: int) -> Path:
    return folder / f"entity_count_{entity_type}_{partition}.txt"


def names_file(folder: Path, entity_type: str, partition: int) -> Path:
    return folder / f"entity_names_{entity_type}_{partition}.json"


def local_path(url: str) -> Path:
    """PBG's paths may carry a file:// scheme."""
    return Path(url.removeprefix("file://"))


class Relation(NamedTuple):
    name: str
    types: tuple[str, str]  # indexed by LHS and RHS


class Graph:
    """The files under an `entity_path`, read as a config describes them.

    An entity's *index* is its place among all entities of its type, partition after partition.
    `layout` needs the config's keys `entities`, `relations` and `dynamic_relations`.
    """

    def __init__(self, folder: Path, layout: Mapping[str, Any]) -> None:
        if not folder.is_dir():
            raise UserError(f"There is no imported graph at {folder}. Run `pbg-rs import` first.")
        self.folder = folder
        self.dynamic: bool = layout.get("dynamic_relations", False)
        self._declared_relations = layout["relations"]
        self.counts: dict[str, list[int]] = {
            name: self._read_counts(name, entity["num_partitions"])
            for name, entity in layout["entities"].items()
        }
        self.offsets = {name: np.cumsum([0, *counts]) for name, counts in self.counts.items()}

    @cached_property
    def manifest(self) -> dict[str, Any]:
        """What `pbg-rs import` recorded; empty for a graph that PBG's importer wrote."""
        path = self.folder / MANIFEST
        return read_manifest(path) if path.exists() else {}

    @cached_property
    def relations(self) -> list[Relation]:
        declared = [Relation(r["name"], (r["lhs"], r["rhs"])) for r in self._declared_relations]
        if not self.dynamic:
            return declared
        count = _read_count(self.folder / RELATION_COUNT)
        names = _read_names(self.folder / RELATION_NAMES, count)
        return [Relation(name, declared[0].types) for name in names]

    @cached_property
    def buckets(self) -> list[Bucket]:
        sides = [
            max(len(self.counts[relation[side]]) for relation in self._declared_relations)
            for side in ("lhs", "rhs")
        ]
        return list(itertools.product(range(sides[LHS]), range(sides[RHS])))

    @property
    def partitions(self) -> list[tuple[str, int]]:
        return [(name, part) for name, counts in self.counts.items() for part in range(len(counts))]

    def entity_count(self, entity_type: str) -> int:
        return sum(self.counts[entity_type])

    @property
    def entity_total(self) -> int:
        return sum(map(self.entity_count, self.counts))

    def names(self, entity_type: str, partition: int) -> list[str]:
        path = names_file(self.folder, entity_type, partition)
        first = int(self.offsets[entity_type][partition])
        return _read_names(path, self.counts[entity_type][partition], first)

    def partition_in(self, bucket: Bucket, side: int, entity_type: str) -> int:
        """An unpartitioned type belongs to every bucket."""
        return bucket[side] if len(self.counts[entity_type]) > 1 else 0

    def partition_sizes(self, bucket: Bucket) -> np.ndarray:
        """[side, relation]: how many entities a bucket's partition holds."""
        sizes = np.empty_like(self.type_ids)
        for side in (LHS, RHS):
            sizes[side] = self._lookup(self.counts, bucket, side, np.arange(sizes.shape[1]))
        return sizes

    def require_declared_relations(self) -> None:
        """Edges name relations by their place, so a config must list them as they were imported."""
        path = self.folder / RELATION_NAMES
        names = [relation.name for relation in self.relations]
        if not self.dynamic and path.exists() and read_json(path) != names:
            raise UserError(
                f"The config's relations are not those in {path}, in that order. List them so, or "
                "set dynamic_relations=True with a single entry."
            )
        imported = Graph(self.folder, self.manifest["layout"]) if self.manifest else self
        for ours, theirs in zip(self.relations, imported.relations, strict=True):
            if ours != theirs:
                raise UserError(
                    f"In the config, {ours.name!r} leads from {' to '.join(ours.types)}, but it "
                    f"was imported as leading from {' to '.join(theirs.types)}."
                )

    def require_own(self, folder: Path) -> Path:
        """Return a folder of edges, unless its ids belong to another graph or partitioning."""
        expected = {bucket_file(folder, bucket) for bucket in self.buckets}
        for stray in sorted(set(folder.glob("edges_*.h5")) - expected):
            raise UserError(
                f"{stray} is a bucket that the graph at {self.folder} does not have, so those "
                "edges were imported with other partitions."
            )
        home = folder.resolve().parent
        if home != self.folder.resolve() and (home / MANIFEST).exists():
            other = Graph(home, read_manifest(home / MANIFEST)["layout"])
            if not self._has_ids_of(other):
                raise UserError(
                    f"The edges in {folder} belong to another import than {self.folder}, which "
                    "gave the names other ids. Import them together, or with --extend."
                )
        return folder

    def _has_ids_of(self, other: "Graph") -> bool:
        """As a copy has, or a graph that grew from the other."""

        def starts_with(ours: list, theirs: list) -> bool:
            return ours[: len(theirs)] == theirs

        return (
            all(len(self.counts.get(name, ())) == len(c) for name, c in other.counts.items())
            and starts_with(self.relations, other.relations)
            and all(starts_with(self.names(*key), other.names(*key)) for key in other.partitions)
        )

    @property
    def splits(self) -> dict[str, Path]:
        """The folders of true edges, by name."""
        return {name: self.folder / name for name in self.manifest.get("edges", {})}

    @property
    def false_splits(self) -> dict[str, Path]:
        """The folders of triples labelled false, by the name of their split."""
        return {name: self.folder / f"{name}_false" for name in self.manifest.get("false", {})}

    def split(self, name: str) -> Path:
        """The folder of a split, given its name or its path."""
        if name in self.splits:
            return self.splits[name]
        if any(Path(name).glob("edges_*.h5")):
            return self.require_own(Path(name))
        raise UserError(
            f"The graph at {self.folder} has no split {name!r} (it has: "
            f"{', '.join(self.splits) or 'none'}).{suggest(name, self.splits)} Import one, or give "
            "the path of a folder of PBG edge files."
        )

    def edge_count(self, folder: Path) -> int:
        return sum(self.bucket_size(folder, bucket) for bucket in self.buckets)

    def bucket_size(self, folder: Path, bucket: Bucket) -> int:
        return 0 if self._is_omitted(folder, bucket) else count_edges(folder, bucket)

    def bucket_edges(self, folder: Path, bucket: Bucket, chunk: int = 0, chunks: int = 1) -> Edges:
        """A bucket's edges with every id checked, because compiled kernels check nothing."""
        if self._is_omitted(folder, bucket):
            return Edges.concatenate([])
        edges = read_edges(folder, bucket, chunk, chunks)
        source = bucket_file(folder, bucket)
        _check_range(edges.rel, len(self.relations), "relation", source)
        for side, ids in ((LHS, edges.lhs), (RHS, edges.rhs)):
            _check_range(ids, self._lookup(self.counts, bucket, side, edges.rel), "entity", source)
        return edges

    def bucket_weights(
        self, folder: Path, bucket: Bucket, chunk: int = 0, chunks: int = 1
    ) -> np.ndarray | None:
        """The weights of `bucket_edges`' edges; None if they have none."""
        if self._is_omitted(folder, bucket):
            return None
        return read_weights(folder, bucket, chunk, chunks)

    def bucket_pieces(self, folder: Path, bucket: Bucket) -> Iterator[Edges]:
        """`bucket_edges`, in pieces that stay in the processor's cache."""
        chunks = -(-self.bucket_size(folder, bucket) // _PIECE_EDGES)
        return (self.bucket_edges(folder, bucket, chunk, chunks) for chunk in range(chunks))

    def by_index(self, bucket: Bucket, edges: Edges) -> Edges:
        """Turn a bucket's entity ids into indexes, in place."""
        lhs, rel, rhs = edges
        lhs += self._lookup(self.offsets, bucket, LHS, rel)
        rhs += self._lookup(self.offsets, bucket, RHS, rel)
        return Edges(lhs, rel, rhs)

    def stream_edges(self, *folders: Path) -> Iterator[Edges]:
        """Every edge of the folders, a bucket at a time, with entities given by index."""
        for folder, bucket in itertools.product(folders, self.buckets):
            yield self.by_index(bucket, self.bucket_edges(folder, bucket))

    def scan_sides(self, folders: Sequence[Path], scan: Callable[[int], Result]) -> list[Result]:
        """The results for LHS and RHS of a function that reads the folders' buckets."""
        largest = max(map(self.edge_count, folders), default=0)
        # On small buckets, two threads would mostly pass the GIL to and fro.
        with ThreadPoolExecutor(1 + (largest > _SMALL_BUCKET * len(self.buckets))) as pool:
            return list(pool.map(scan, (LHS, RHS)))

    @cached_property
    def type_ids(self) -> np.ndarray:
        """[side, relation]: the place of that side's entity type among the keys of `counts`."""
        place = {name: index for index, name in enumerate(self.counts)}
        ids = [[place[relation.types[side]] for relation in self.relations] for side in (LHS, RHS)]
        return np.array(ids, np.int64)

    @cached_property
    def types_on(self) -> list[set[int]]:
        """[side]: the type ids that some relation has there."""
        return [set(ids.tolist()) for ids in self.type_ids]

    @cached_property
    def first_namesake(self) -> np.ndarray:
        """[relation]: the first relation of its name. One name may join several pairs of types."""
        first: dict[str, int] = {}
        return np.array([first.setdefault(r.name, i) for i, r in enumerate(self.relations)])

    def _is_omitted(self, folder: Path, bucket: Bucket) -> bool:
        """PBG's importer writes no file for an empty bucket; ours does, so a gap is a loss."""
        may_be_absent = not self.manifest and not bucket_file(folder, bucket).exists()
        return may_be_absent and any(folder.glob("edges_*.h5"))

    def _lookup(
        self, by_partition: Mapping[str, Any], bucket: Bucket, side: int, rel: np.ndarray
    ) -> np.ndarray:
        """For each edge, the entry of the partition that holds its entity on `side`."""
        names = list(self.counts)
        by_type = np.zeros(len(names), np.int64)
        for type_id in self.types_on[side]:
            name = names[type_id]
            by_type[type_id] = by_partition[name][self.partition_in(bucket, side, name)]
        return by_type if len(names) == 1 else by_type[self.type_ids[side][rel]]

    def _read_counts(self, entity_type: str, partitions: int) -> list[int]:
        files = (count_file(self.folder, entity_type, part) for part in itertools.count())
        found = list(itertools.takewhile(Path.exists, files))
        if len(found) != partitions:
            raise UserError(
                f"The config gives entity type {entity_type!r} {partitions} partition(s), but "
                f"{self.folder} holds {len(found)}. Correct the config, or import the graph again."
            )
        return [_read_count(path) for path in found]


def _read_count(path: Path) -> int:
    count = read_json(path)
    if not isinstance(count, int) or count < 0:
        raise UserError(f"{path} is damaged: it should hold one whole number.")
    return count


def _read_names(path: Path, count: int, first: int = 0) -> list[str]:
    # PBG trains without names, so a graph that another program wrote may have none.
    if not path.exists():
        return [str(index) for index in range(first, first + count)]
    names: list[str] = read_json(path)
    if len(names) != count:
        raise UserError(f"{path} has {len(names)} names, but its count file says {count}.")
    return names


def _check_range(ids: np.ndarray, limit: int | np.ndarray, kind: str, source: Path) -> None:
    outside = ids.view(np.uint64) >= np.asarray(limit, np.uint64)  # a negative id is then huge
    if outside.any():
        raise UserError(
            f"{source}, edge {outside.argmax()}: {kind} id {ids[outside.argmax()]} is out of "
            "range. The edges do not belong to this entity_path and these relations."
        )
