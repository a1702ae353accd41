"""What a checkpoint records about the graph that it was trained on, and how a graph is matched.

A graph that pbg_rs imported is known by its fingerprint, which survives importing it again. Any
other graph, and any folder of edges outside the graph, is known by the checksums of its files.
"""

import hashlib
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

from pbg_rs.storage.graph import Graph

type Identity = Mapping[str, Any]


def identify(graph: Graph, edge_folders: Sequence[Path]) -> Identity:
    """Equal for the same entities, relations and edges, wherever they lie. It is plain JSON.

    From here on, the graph refuses to read any other content.
    """
    return {
        "fingerprint": graph.manifest.get("fingerprint"),
        "entities": graph.counts,
        "relations": len(graph.relations),
        "names": {} if graph.manifest else _name_checksums(graph),
        "edges": [graph.split_name(f) or _edge_checksums(graph, f) for f in edge_folders],
    }


def has_names_of(graph: Graph, identity: Identity) -> bool:
    """Whether every id means what it meant in training."""
    if (graph.counts, len(graph.relations)) != (identity["entities"], identity["relations"]):
        return False
    if identity["fingerprint"]:
        return identity["fingerprint"] == graph.manifest.get("fingerprint")
    if _is_from_0_1(identity):
        files = (file for file in graph.names_files if file.exists())
        return identity["names"] == _sha256(_sha256([file.read_bytes()]).encode() for file in files)
    return identity["names"].items() <= _name_checksums(graph).items()


def matches(graph: Graph, folders: Sequence[Path], identity: Identity) -> bool:
    """Whether these are the names and edges of a stored identity, which may be an older form."""
    if not has_names_of(graph, identity):
        return False
    if _is_from_0_1(identity):
        sizes = [[graph.bucket_size(f, bucket) for f in folders] for bucket in graph.buckets]
        return identity["edges"] == _sha256([repr(sizes).encode()])
    return len(folders) == len(identity["edges"]) and all(
        edges == (graph.split_name(f) if isinstance(edges, str) else _edge_checksums(graph, f))
        for f, edges in zip(folders, identity["edges"], strict=True)
    )


def bind_edges(graph: Graph, folders: Sequence[Path], identity: Identity) -> list[Path]:
    """The folders that were trained on, given where the config has them. Their buckets are
    checked as they are read, because many answers need none."""
    if _is_from_0_1(identity):
        return list(folders)
    bound = []
    for folder, edges in zip(folders, identity["edges"], strict=True):
        if isinstance(edges, str):
            bound.append(graph.splits[edges])
        else:
            bound.append(folder)
            graph.files.expect(folder, edges)
    return bound


def _name_checksums(graph: Graph) -> dict[str, str]:
    return {file.path.name: file.pin() for file in graph.names_files if file.exists()}


def _edge_checksums(graph: Graph, folder: Path) -> dict[str, str]:
    return {file.path.name: file.pin() for file in graph.bucket_files(folder) if file.exists()}


def _is_from_0_1(identity: Identity) -> bool:
    """pbg_rs 0.1.0 recorded one digest of the names, and one of the buckets' sizes."""
    return isinstance(identity["edges"], str)


def _sha256(pieces: Iterable[bytes | bytearray]) -> str:
    return hashlib.sha256(b"".join(pieces)).hexdigest()[:16]
