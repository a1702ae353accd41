"""The training loop. PBG's iteration manager orders the passes, and its schedulers the buckets."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import closing

import numpy as np
from torchbiggraph.bucket_scheduling import AbstractBucketScheduler, BucketStats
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
        team.clear_scratch()
        start = InitialValues(run, previous)
        self._shared, self._partitions = start.shared_parameters(), team.partition_store()
        self._partitions.load(start)
        self._blocks = EdgeBlocks(run, team.scratch_files)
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
                scheduler = self._team.start_pass(self.passes.iteration_idx)
                yield from self._train_pass(scheduler)
                if self._end_pass(scheduler).stop:
                    break
        self._checkpoints.finish()

    def _train_pass(self, scheduler: AbstractBucketScheduler) -> Iterator[BucketStats]:
        held = None
        while True:
            bucket, remaining = scheduler.acquire_bucket()
            wanted = self._run.slices.needed_by(self._chunk(bucket).hand) if bucket else set()
            # The last bucket's lock is kept until the slices that leave with it are stored.
            self._partitions.put_back_all_but(wanted)
            if held is not None:
                scheduler.release_bucket(*held)
                held = None
            if bucket is None:
                if remaining == 0:
                    return
                self._team.wait_for_lock()
                continue

            self._partitions.take(wanted)
            for each in filter(None, (bucket, scheduler.peek())):
                self._trainer.prepare(each, self._chunk(each))
            index = (self.passes.iteration_idx + 1) * len(self._run.slices.buckets) - remaining
            held = bucket, BucketStats(*bucket, index, *self._train_bucket(bucket))
            yield held[1]

    def _train_bucket(self, bucket: Bucket) -> tuple[Stats, Stats | None, Stats | None]:
        """The figures of training, and of evaluation before and after it."""

        def after_round(edges: float, loss: float) -> None:
            for callback in self._callbacks:
                callback.after_round(edges, loss)

        def evaluate() -> Stats | None:
            if self._evaluate is None:
                return None
            chunk = self._chunk(bucket)
            held = self._partitions.tables, self._partitions.runs_of_rows(chunk.hand)
            return self._evaluate(self._trainer.withheld(chunk), self._shared, *held)

        before = evaluate()
        trained = self._trainer.train(bucket, self.passes.iteration_idx, after_round)
        return trained, before, evaluate()

    def _chunk(self, bucket: Bucket) -> Chunk:
        passes = self.passes
        hand = self._run.slices.deal(passes.iteration_idx, bucket)
        return Chunk(passes.edge_path_idx, passes.edge_chunk_idx, hand)

    def _end_pass(self, scheduler: AbstractBucketScheduler) -> Pass:
        version, checkpoints, team = self.passes.iteration_idx + 1, self._checkpoints, self._team
        is_wanted = any(callback.wants_checkpoint(version) for callback in self._callbacks)
        is_due = team.gather(is_wanted or checkpoints.is_due(version))[0]
        if self._run.rank == 0:
            buckets = scheduler.get_stats_for_pass()
            self.history.add_pass(self.passes, buckets, self._trainer.initial_loss)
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
