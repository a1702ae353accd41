"""The training loop. PBG's iteration manager orders the passes, and its schedulers the buckets."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import closing

import numpy as np
from torchbiggraph.bucket_scheduling import BucketStats
from torchbiggraph.stats import Stats
from torchbiggraph.train import IterationManager

from pbg_rs.storage.checkpoint import Checkpoint
from pbg_rs.storage.edges import Bucket, Edges
from pbg_rs.training.bucket import BucketTrainer
from pbg_rs.training.callbacks import Callback, Pass
from pbg_rs.training.checkpoints import Checkpoints
from pbg_rs.training.edge_blocks import Chunk, EdgeBlocks
from pbg_rs.training.history import History
from pbg_rs.training.init import InitialValues
from pbg_rs.training.run import Run
from pbg_rs.training.tables import SharedParameters, Table
from pbg_rs.training.team import Team
from pbg_rs.training.workers import Workers

# For `eval_fraction`. The array has the runs of rows that are the bucket's partitions.
Evaluate = Callable[[Edges, SharedParameters, list[Table], np.ndarray], Stats | None]


class Loop:
    """Making one changes no checkpoint, so what is wrong with its inputs is told in time."""

    def __init__(
        self, run: Run, previous: Checkpoint | None, team: Team, evaluate: Evaluate | None = None
    ) -> None:
        self._run, self._team, self._evaluate = run, team, evaluate
        version, config = previous.version if previous else 0, run.config
        self.passes = IterationManager(
            config.num_epochs, config.edge_paths, run.chunks, iteration_idx=version
        )
        start = InitialValues(run, previous)
        self._shared, self._partitions = start.shared_parameters(), team.partition_store()
        self._partitions.load(start)
        self._blocks = EdgeBlocks(run, team.share_files)
        self._checkpoints = Checkpoints(run, self._shared, self.passes)
        self._workers = Workers(run.workers, team.round_seconds)
        self._trainer = BucketTrainer(
            run, self._shared, self._partitions, self._blocks, self._workers
        )
        self.history = History(run, version)

    def train(self, callbacks: Sequence[Callback]) -> Iterator[BucketStats]:
        """Train to the end, and yield each bucket's statistics."""
        self._callbacks = [self._team, *callbacks]
        self._checkpoints.prune()
        self.history.rewind()
        self._team.share(self._shared, self._partitions)
        with closing(self._blocks), closing(self._workers):
            for _ in self.passes:
                yield from self._train_pass()
                if self._end_pass().stop:
                    break
        self._checkpoints.finish()

    def _train_pass(self) -> Iterator[BucketStats]:
        scheduler, held = self._team.start_pass(self.passes.iteration_idx), None
        while True:
            lock, remaining = scheduler.acquire_bucket()
            buckets = [] if lock is None else self._team.buckets_under(lock)
            wanted = self._run.slices.needed_by(self._chunk(bucket).hands for bucket in buckets)
            # The last lock is kept until the slices that leave with it are stored.
            self._partitions.put_back_all_but(wanted)
            if held is not None:
                scheduler.release_bucket(held, BucketStats(*held, 0, Stats(count=0)))
            held = lock
            if lock is None:
                if remaining == 0:
                    return
                self._team.wait_for_lock()
                continue

            self._partitions.take(wanted)
            for bucket, following in zip(buckets, [*buckets[1:], scheduler.peek()], strict=True):
                for each in filter(None, (bucket, following)):
                    self._trainer.prepare(self._chunk(each))
                yield self._train_bucket(bucket)

    def _train_bucket(self, bucket: Bucket) -> BucketStats:
        def after_round(edges: float, loss: float) -> None:
            for callback in self._callbacks:
                callback.after_round(edges, loss)

        def evaluate() -> Stats | None:
            if self._evaluate is None:
                return None
            held = self._partitions.tables, self._partitions.runs_of_rows(chunk.hands)
            return self._evaluate(self._trainer.withheld(chunk), self._shared, *held)

        chunk = self._chunk(bucket)
        before = evaluate()
        trained = self._trainer.train(chunk, self.passes.iteration_idx, after_round)
        return self.history.add_bucket(self.passes, bucket, trained, before, evaluate())

    def _chunk(self, bucket: Bucket) -> Chunk:
        passes = self.passes
        hands = self._run.slices.hands(passes.iteration_idx, bucket)
        return Chunk(passes.edge_path_idx, passes.edge_chunk_idx, hands)

    def _end_pass(self) -> Pass:
        version, checkpoints, team = self.passes.iteration_idx + 1, self._checkpoints, self._team
        self.history.end_pass(version, team.gather, self._trainer.initial_loss)
        is_wanted = any(callback.wants_checkpoint(version) for callback in self._callbacks)
        is_due = team.gather(is_wanted or checkpoints.is_due(version))[0]
        done = Pass(version, version == self._run.last_version, is_due, self.history.epochs)
        if is_due:
            team.settle()
            checkpoints.write(version, self._partitions)
            team.gather()
            if self._run.rank == 0:
                for callback in self._callbacks:
                    callback.review(done)
                self.history.flush()
                checkpoints.commit(version, done.keep)
            done.stop = team.gather(done.stop)[0]
        for callback in self._callbacks:
            callback.after_pass(done)
        return done
