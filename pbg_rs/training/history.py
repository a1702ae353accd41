"""The two JSON-lines logs in a checkpoint folder: PBG's, by bucket, and ours, by epoch."""

import json
import time
from typing import Any

from torchbiggraph.bucket_scheduling import BucketStats
from torchbiggraph.stats import Stats
from torchbiggraph.train import IterationManager

from pbg_rs.storage.checkpoint import METRICS, STATS
from pbg_rs.storage.files import read_json_lines, replace_text, write_failure
from pbg_rs.training.run import Run

Record = dict[str, Any]

_STATS_KEYS = ("stats", "eval_stats_before", "eval_stats_after")


class History:
    """Rank 0 keeps it. It forgets what came after `version`, which is to be trained again."""

    def __init__(self, run: Run, version: int) -> None:
        self._run = run
        self._unwritten: dict[str, list[Record]] = {STATS: [], METRICS: []}
        self._kept = {
            name: [record for record in self._read(name) if self._version_of(record) <= version]
            for name in (STATS, METRICS)
        }
        self.epochs = self._kept[METRICS]
        epoch = version // run.passes_per_epoch
        self._epoch = [record for record in self._kept[STATS] if record["epoch_idx"] == epoch]
        self._started = time.monotonic() - (self.epochs[-1]["seconds"] if self.epochs else 0)

    def earlier_buckets(self) -> list[BucketStats]:
        return [
            BucketStats(
                *(record[key] for key in ("lhs_partition", "rhs_partition", "index")),
                *(Stats.from_dict(record[key]) if key in record else None for key in _STATS_KEYS),
            )
            for record in self._kept[STATS]
        ]

    def rewind(self) -> None:
        for name, records in self._kept.items():
            if self._run.rank == 0 and (self._run.folder / name).exists():
                replace_text(self._run.folder / name, _lines(records))

    def add_pass(
        self, passes: IterationManager, buckets: list[BucketStats], initial_loss: float | None
    ) -> None:
        records = [_bucket_record(passes, bucket) for bucket in buckets]
        self._unwritten[STATS] += records
        self._epoch += records
        epoch, rest = divmod(passes.iteration_idx + 1, self._run.passes_per_epoch)
        if rest:
            return
        counted = [record["stats"] for record in self._epoch]
        edges = sum(stats["count"] for stats in counted)
        loss = sum(stats["count"] * stats["metrics"]["loss"] for stats in counted) / max(edges, 1)
        record = {
            "epoch": epoch,
            "version": passes.iteration_idx + 1,
            "seconds": round(time.monotonic() - self._started, 3),
            "edges": edges,
            "loss": loss,
            **({"initial_loss": initial_loss} if epoch == 1 else {}),
            "writer": self._run.writer.id,
        }
        self.epochs.append(record)
        self._unwritten[METRICS].append(record)
        self._epoch = []

    def flush(self) -> None:
        for name, records in self._unwritten.items():
            path = self._run.folder / name
            try:
                with path.open("a") as file:
                    file.write(_lines(records))
            except OSError as error:  # the earlier lines stay, and readers skip a torn one
                raise write_failure(path, error) from error
            records.clear()

    def _read(self, name: str) -> list[Record]:
        records = read_json_lines(self._run.folder / name) if self._run.rank == 0 else []
        # PBG's unreleased main also logs a line of averages for each pass.
        return [record for record in records if name != STATS or "stats" in record]

    def _version_of(self, record: Record) -> int:
        if "version" in record:
            return record["version"]
        within = record["edge_path_idx"] * self._run.chunks + record["edge_chunk_idx"]
        return record["epoch_idx"] * self._run.passes_per_epoch + within + 1


def _bucket_record(passes: IterationManager, bucket: BucketStats) -> Record:
    stats = zip(_STATS_KEYS, (bucket.train, bucket.eval_before, bucket.eval_after), strict=True)
    return {
        **{key: getattr(passes, key) for key in ("epoch_idx", "edge_path_idx", "edge_chunk_idx")},
        **{key: getattr(bucket, key) for key in ("lhs_partition", "rhs_partition", "index")},
        **{key: value.to_dict() for key, value in stats if value is not None},
    }


def _lines(records: list[Record]) -> str:
    return "".join(f"{json.dumps(record)}\n" for record in records)
