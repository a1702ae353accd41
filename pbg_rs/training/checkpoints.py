"""When a run is saved, and what each rank writes."""

import json
import time
from typing import Any

from torchbiggraph.train import IterationManager

from pbg_rs.resources import DEALT
from pbg_rs.training.optimizer_state import pack_sums, shared_sums
from pbg_rs.training.partitions import PartitionStore
from pbg_rs.training.run import Diverged, Run
from pbg_rs.training.tables import SharedParameters, Table

_LEAST_SECONDS, _TRAINING_PER_SAVE = 5, 20


class Checkpoints:
    def __init__(self, run: Run, shared: SharedParameters, passes: IterationManager) -> None:
        self._run, self._shared, self._passes = run, shared, passes
        self._config_text = json.dumps(run.config.split()[0])
        self._last_saved, self._save_seconds = time.monotonic(), 0.0

    def is_due(self, version: int) -> bool:
        run, config = self._run, self._run.config
        interval = config.checkpoint_seconds
        if interval is None:
            interval = max(_LEAST_SECONDS, _TRAINING_PER_SAVE * self._save_seconds)
        is_overdue = time.monotonic() - self._last_saved >= interval
        return (
            version in (1, run.last_version)
            or run.ends_epochs(version, config.checkpoint_preservation_interval)
            or (is_overdue and config.validate_every is None)
        )

    def write(self, version: int, partitions: PartitionStore) -> None:
        """This rank's share of a version's files."""
        started = time.monotonic()
        for key, table in partitions.to_save():
            self._require_finite(version, table, f"partition {key[1]} of entity type {key[0]!r}")
            state = pack_sums([table.adagrad_sums], self._run.config.lr)
            self._run.writer.write_partition(version, key, table.values, state, self._metadata)
        self._save_seconds = time.monotonic() - started
        if self._run.rank == 0:
            for table in self._shared:
                self._require_finite(version, table, "the relations")
            layout, rate = self._run.layout, self._run.rates().relations
            state = pack_sums(shared_sums(self._shared, layout), rate)
            self._run.writer.write_model(version, self._shared.named(layout), state, self._metadata)

    def commit(self, version: int, keep: bool) -> None:
        run = self._run
        if run.ends_epochs(version, run.config.checkpoint_preservation_interval):
            run.writer.preserve(version, version // run.passes_per_epoch)
        if keep:
            run.writer.commit(version)
        run.writer.prune()
        self._last_saved = time.monotonic()

    def prune(self) -> None:
        if self._run.rank == 0:
            self._run.writer.prune()

    def finish(self) -> None:
        """A run that keeps its best version may end with a checkpoint from an early epoch."""
        self.prune()
        if self._run.rank == 0:
            self._run.writer.note(finished_with=self._run.settings_digest)

    @property
    def _metadata(self) -> dict[str, Any]:
        own = {"config/json": self._config_text, DEALT: self._run.resources.dealt}
        return own | self._passes.get_checkpoint_metadata()

    def _require_finite(self, version: int, table: Table, what: str) -> None:
        if not table.is_finite():
            when = self._run.describe_version(version)
            raise Diverged(f"Parameters of {what} were not finite after {when}.")
