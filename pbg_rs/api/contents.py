"""What a model holds: names, vectors and edges, in memory or as an export."""

import logging
from collections import Counter
from collections.abc import Iterable
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from pbg_rs.api.arguments import as_names, is_one
from pbg_rs.api.base import Opened
from pbg_rs.inference.names import TypedName
from pbg_rs.inference.trained import group_by
from pbg_rs.results import File, Name

if TYPE_CHECKING:
    import pyarrow as pa

logger = logging.getLogger(__name__)


class Contents(Opened):
    def entities(self, entity_type: str | None = None) -> list[str]:
        """The entities' names, in the order in which an export lists them.

        Args:
            entity_type: Only those of this type. Without it, a name that several types have is
                given as TYPE:NAME for each.
        """
        graph = self._trained.graph
        if entity_type is not None or len(graph.counts) == 1:
            kind = self._type(entity_type) if entity_type is not None else next(iter(graph.counts))
            return list(graph.stream_names(kind))
        pairs = [(kind, name) for kind in graph.counts for name in graph.stream_names(kind)]
        counts = Counter(name for _, name in pairs)
        return [name if counts[name] == 1 else TypedName(f"{kind}:{name}") for kind, name in pairs]

    def relations(self) -> list[str]:
        """The relations' names."""
        return list(self._names.relations_named)

    def vectors(self, names: Name | Iterable[Name], entity_type: str | None = None) -> np.ndarray:
        """The stored embeddings, as a float32 array with a row for each name, in their order.

        Args:
            names: A list or a column of entities' names. A single name gives a single vector.
            entity_type: Their type, where several types have the same names.
        """
        trained, texts = self._trained, as_names(names)
        if entity_type is not None:
            kind = self._type(entity_type)
            texts = [TypedName(f"{kind}:{text}") for text in texts]
        entities, types = [*self._names.entities(texts).values()], list(trained.graph.counts)
        indexes = np.array([entity.number for entity in entities], np.int64)
        vectors, noise = np.empty((len(texts), trained.config["dimension"]), np.float32), []
        for type_id, rows in group_by(np.array([types.index(e.type) for e in entities], np.int64)):
            vectors[rows] = trained.vectors(types[type_id], indexes[rows])
            untrained = trained.checkpoint.untrained.entities[types[type_id]]
            noise += rows[np.isin(indexes[rows], untrained)].tolist()
        if noise:
            logger.warning(
                "%d name(s), such as %r, are in no training edge, so their vectors are noise.",
                len(noise),
                entities[noise[0]].name,
            )
        return vectors[0] if is_one(names) else vectors

    def edges(self, split: str = "train") -> "pa.Table":
        """A split's true edges, as an Arrow table: head, relation, tail, and any types and labels.

        Args:
            split: `train`, `valid` or `test`. The first includes the edges of `with_entities`.
        """
        graph, trained_on = self._trained.graph, self._trained.checkpoint.training_folders
        folders = [path for path in trained_on if graph.split_name(path) not in ("valid", "test")]
        if split != "train" or not folders:
            folders = [graph.split(split)]
        return self._table(lambda spelling: map(spelling.triples, graph.stream_edges(*folders)))

    def export(
        self,
        out: File,
        format: str = "parquet",
        *,
        relation: str | None = None,
        side: str = "tail",
        with_edges: bool = False,
        overwrite: bool = False,
    ) -> dict[str, Any]:
        """Write the model for other programs and for `load`, and return the export's manifest.

        Args:
            out: A new folder for the files.
            format: `parquet`, `npy`, `tsv`, `word2vec` or `faiss`.
            relation: Write this relation's projected candidates and queries instead, for a vector
                store.
            side: What those candidates are: `head` or `tail`.
            with_edges: Add the graph's edges, so that the loaded export can leave out known
                triples, evaluate, and give probabilities. With `relation`, each query's known
                answers, for a store to leave out.
            overwrite: Replace an earlier export in `out`.
        """
        from pbg_rs.export.exporter import export

        model = self._trained, self._names
        return export(*model, Path(out), format, relation, side, with_edges, overwrite)
