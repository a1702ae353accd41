"""An imported graph: its entities, relations and folders of edges."""

import itertools
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from pbg_rs.errors import UserError, suggest
from pbg_rs.sides import LHS, RHS
from pbg_rs.storage.checksums import StoredFile, checksums_under
from pbg_rs.storage.edges import Bucket, BucketReader, Edges, bucket_file
from pbg_rs.storage.files import read_manifest, write_manifest
from pbg_rs.storage.graph_files import REPAIR, GraphFiles

MANIFEST = "graph.json"
MAX_PARTITIONS = 256
RELATION_COUNT = "dynamic_rel_count.txt"
RELATION_NAMES = "dynamic_rel_names.json"

_PIECE_EDGES = 2**17
_SMALL_BUCKET = 2**15


def count_file(folder: Path, entity_type: str, partition: int) -> Path:
    return folder / f"entity_count_{entity_type}_{partition}.txt"


def names_file(folder: Path, entity_type: str, partition: int) -> Path:
    return folder / f"entity_names_{entity_type}_{partition}.json"


def local_path(url: str) -> Path:
    """PBG's paths may carry a file:// scheme."""
    return Path(url.removeprefix("file://"))


def seal_graph(folder: Path, fields: Mapping[str, Any]) -> dict[str, Any]:
    """Write the manifest of a finished graph, with its files' checksums, and return it."""
    manifest = {**fields, "checksums": checksums_under(folder)}
    write_manifest(folder / MANIFEST, manifest)
    return manifest


class Relation(NamedTuple):
    name: str
    types: tuple[str, str]  # indexed by LHS and RHS


class Graph:
    """The files under an `entity_path`, read as a config describes them.

    An entity's *index* is its place among all entities of its type, partition after partition.
    `layout` needs the config's keys `entities`, `relations` and `dynamic_relations`.
    Every file is read through `files`, which checks it against any checksum that is known.
    """

    def __init__(self, folder: Path, layout: Mapping[str, Any]) -> None:
        if not folder.is_dir():
            raise UserError(f"There is no imported graph at {folder}. Run `pbg-rs import` first.")
        self.folder = folder
        path = folder / MANIFEST
        # What `pbg-rs import` recorded; empty for a graph that PBG's importer wrote.
        self.manifest: dict[str, Any] = read_manifest(path, REPAIR) if path.exists() else {}
        splits = *self.splits.values(), *self.false_splits.values()
        self.files = GraphFiles(folder, self.manifest, splits)
        self._readers: dict[tuple[Path, Bucket], BucketReader] = {}
        self._seen_columns: dict[int, Any] = {}
        self.dynamic: bool = layout.get("dynamic_relations", False)
        self._declared_relations = layout["relations"]
        self.counts: dict[str, list[int]] = {
            name: self._read_counts(name, entity["num_partitions"])
            for name, entity in layout["entities"].items()
        }
        self.offsets = {name: np.cumsum([0, *counts]) for name, counts in self.counts.items()}

    @cached_property
    def relations(self) -> list[Relation]:
        declared = [Relation(r["name"], (r["lhs"], r["rhs"])) for r in self._declared_relations]
        if not self.dynamic:
            return declared
        count = _read_count(self.files[self.folder / RELATION_COUNT])
        file = self.files[self.folder / RELATION_NAMES]
        # PBG trains without names. Whatever takes or gives one calls `require_relation_names`.
        is_named = self.manifest or file.exists()
        names = _read_names(file, count) if is_named else [f"(number {n})" for n in range(count)]
        return [Relation(name, declared[0].types) for name in names]

    @cached_property
    def buckets(self) -> list[Bucket]:
        sides = [
            max(len(self.counts[relation[side]]) for relation in self._declared_relations)
            for side in ("lhs", "rhs")
        ]
        return list(itertools.product(range(sides[LHS]), range(sides[RHS])))

    @property
    def partitioned_sides(self) -> list[int]:
        return [side for side in (LHS, RHS) if self.buckets[-1][side] > 0]

    @property
    def partitions(self) -> list[tuple[str, int]]:
        return [(name, part) for name, counts in self.counts.items() for part in range(len(counts))]

    def entity_count(self, entity_type: str) -> int:
        return sum(self.counts[entity_type])

    @property
    def entity_total(self) -> int:
        return sum(map(self.entity_count, self.counts))

    @property
    def type_starts(self) -> np.ndarray:
        """Where each type starts, and the last ends, if entities are counted through all types."""
        return np.cumsum([0, *map(self.entity_count, self.counts)])

    def partition_of(self, entity_type: str, indexes: np.ndarray) -> np.ndarray:
        return np.searchsorted(self.offsets[entity_type], indexes, side="right") - 1

    def names(self, entity_type: str, partition: int) -> list[str]:
        file = self.files[names_file(self.folder, entity_type, partition)]
        return _read_names(file, self.counts[entity_type][partition])

    def stream_names(self, entity_type: str) -> Iterator[str]:
        """In the order of their indexes."""
        for partition in range(len(self.counts[entity_type])):
            yield from self.names(entity_type, partition)

    def require_relation_names(self) -> None:
        if self.dynamic:
            self.files[self.folder / RELATION_NAMES].verify()

    @property
    def names_files(self) -> list[StoredFile]:
        paths = [names_file(self.folder, *key) for key in self.partitions]
        return [self.files[path] for path in (*paths, self.folder / RELATION_NAMES)]

    def bucket_files(self, folder: Path) -> list[StoredFile]:
        return [self.files[bucket_file(folder, bucket)] for bucket in self.buckets]

    def keep(self, folders: Iterable[Path]) -> None:
        """Go on reading these names and edges, even if the graph is deleted or replaced."""
        for file in itertools.chain(self.names_files, *map(self.bucket_files, folders)):
            if file.exists():
                file.keep()

    def has_edges_in(self, folder: Path) -> bool:
        """Whether the folder is there, or its files are kept."""
        return folder.is_dir() or self.files.keeps_any_in(folder)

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
        file = self.files[self.folder / RELATION_NAMES]
        names = [relation.name for relation in self.relations]
        if not self.dynamic and file.exists() and file.read_json() != names:
            raise UserError(
                f"The config's relations are not those in {file.path}, in that order. List them "
                "so, or set dynamic_relations=True with a single entry."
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

    def _has_ids_of(self, other: Graph) -> bool:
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

    def split_name(self, folder: Path) -> str | None:
        """The split that a folder is, if any."""
        names = {self.files.resolve(path): name for name, path in self.splits.items()}
        return names.get(self.files.resolve(folder))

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
        return reader.size() if (reader := self._reader(folder, bucket)) else 0

    def bucket_edges(self, folder: Path, bucket: Bucket, chunk: int = 0, chunks: int = 1) -> Edges:
        """A bucket's edges with every id checked, because compiled kernels check nothing."""
        if not (reader := self._reader(folder, bucket)):
            return Edges.concatenate([])
        edges = reader.edges(chunk, chunks)
        source = bucket_file(folder, bucket)
        _check_range(edges.rel, len(self.relations), "relation", source)
        for side, ids in ((LHS, edges.lhs), (RHS, edges.rhs)):
            _check_range(ids, self._lookup(self.counts, bucket, side, edges.rel), "entity", source)
        return edges

    def has_weights(self, folder: Path) -> bool:
        readers = (self._reader(folder, bucket) for bucket in self.buckets)
        return any(reader and reader.has_weights() for reader in readers)

    def bucket_weights(
        self, folder: Path, bucket: Bucket, chunk: int = 0, chunks: int = 1
    ) -> np.ndarray | None:
        """The weights of `bucket_edges`' edges; None if they have none."""
        return reader.weights(chunk, chunks) if (reader := self._reader(folder, bucket)) else None

    def bucket_pieces(self, folder: Path, bucket: Bucket) -> Iterator[Edges]:
        """`bucket_edges`, in pieces that stay in the processor's cache."""
        chunks = -(-self.bucket_size(folder, bucket) // _PIECE_EDGES)
        return (self.bucket_edges(folder, bucket, chunk, chunks) for chunk in range(chunks))

    def by_index(self, bucket: Bucket, edges: Edges) -> Edges:
        """Turn a bucket's entity ids into indexes, in place."""
        for side, ids in ((LHS, edges.lhs), (RHS, edges.rhs)):
            ids += self._lookup(self.offsets, bucket, side, edges.rel)
        return edges

    def stream_edges(self, *folders: Path) -> Iterator[Edges]:
        """Every edge of the folders, a bucket at a time, with entities given by index."""
        for folder, bucket in itertools.product(folders, self.buckets):
            yield self.by_index(bucket, self.bucket_edges(folder, bucket))

    def stream_pieces(self, folders: Iterable[Path], buckets: Iterable[Bucket]) -> Iterator[Edges]:
        """`stream_edges` for some buckets, in the pieces of `bucket_pieces`."""
        for folder, bucket in itertools.product(folders, buckets):
            yield from (self.by_index(bucket, each) for each in self.bucket_pieces(folder, bucket))

    def scan_sides[Result](
        self, folders: Sequence[Path], scan: Callable[[int], Result]
    ) -> list[Result]:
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

    def _reader(self, folder: Path, bucket: Bucket) -> BucketReader | None:
        """None for an empty bucket that has no file, as PBG's importer leaves it.

        Ours writes every file, so there a gap is a loss.
        """
        if not (reader := self._readers.get((folder, bucket))):
            file = self.files[bucket_file(folder, bucket)]
            if not (self.manifest or file.exists()) and self._has_buckets(folder):
                return None
            reader = self._readers[folder, bucket] = BucketReader(file, self._seen_columns)
        return reader

    def _has_buckets(self, folder: Path) -> bool:
        return any(self.files[bucket_file(folder, bucket)].exists() for bucket in self.buckets)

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
        files = (self.files[count_file(self.folder, entity_type, p)] for p in itertools.count())
        found = list(itertools.takewhile(StoredFile.exists, files))
        if len(found) != partitions:
            raise UserError(
                f"The config gives entity type {entity_type!r} {partitions} partition(s), but "
                f"{self.folder} holds {len(found)}. Correct the config, or import the graph again."
            )
        return [_read_count(file) for file in found]


def _read_count(file: StoredFile) -> int:
    count = file.read_json()
    if not isinstance(count, int) or count < 0:
        raise UserError(f"{file.path} is damaged: it should hold one whole number.")
    return count


def _read_names(file: StoredFile, count: int) -> list[str]:
    names: list[str] = file.read_json()
    if len(names) != count:
        raise UserError(f"{file.path} has {len(names)} names, but its count file says {count}.")
    return names


def _check_range(ids: np.ndarray, limit: int | np.ndarray, kind: str, source: Path) -> None:
    outside = ids.view(np.uint64) >= np.asarray(limit, np.uint64)  # a negative id is then huge
    if outside.any():
        raise UserError(
            f"{source}, edge {outside.argmax()}: {kind} id {ids[outside.argmax()]} is out of "
            "range. The edges do not belong to this entity_path and these relations."
        )
