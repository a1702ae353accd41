"""Hands a run's tables to the checkpoint writer, unless they have diverged."""

from collections.abc import Callable
from typing import Any

from torchbiggraph.checkpoint_manager import model_state_dict_private_to_public
from torchbiggraph.model import MultiRelationEmbedder

from pbg_rs.plugin.optimizer_state import pack_squares
from pbg_rs.plugin.run import Run
from pbg_rs.plugin.trainer import Diverged
from pbg_rs.training.shelves import Key
from pbg_rs.training.tables import Table, is_finite


class Saver:
    def __init__(self, run: Run, embedder: MultiRelationEmbedder, relations: list[Table]) -> None:
        self._run, self._relations = run, relations
        self._parameters = model_state_dict_private_to_public(embedder.state_dict())
        self.collect_metadata: Callable[[], dict[str, Any]] = dict
        self.commit, self.prune = run.writer.commit, run.writer.prune

    def write_partition(self, version: int, key: Key, table: Table) -> None:
        self._require_finite(version, table, f"partition {key[1]} of entity type {key[0]!r}")
        state = pack_squares([table.squares], self._run.settings.lr)
        self._run.writer.write_partition(version, key, table.values, state, self.collect_metadata())

    def write_model(self, version: int) -> None:
        for table in self._relations:
            self._require_finite(version, table, "the relations")
        squares = [table.squares for table in self._relations]
        state = pack_squares(squares, self._run.settings.relation_lr)
        parameters = {name: p.tensor.numpy() for name, p in self._parameters.items()}
        self._run.writer.write_model(version, parameters, state, self.collect_metadata())

    def mark_finished(self) -> None:
        """A run that keeps its best version may end with a checkpoint from an early epoch."""
        self._run.writer.note(finished_with=self._run.settings_digest)

    def preserve(self, version: int) -> None:
        self._run.writer.preserve(version, version // self._run.passes_per_epoch)

    def _require_finite(self, version: int, table: Table, what: str) -> None:
        if not (is_finite(table.values) and is_finite(table.squares)):
            when = self._run.describe_version(version)
            raise Diverged(f"Parameters of {what} were not finite after {when}.")
