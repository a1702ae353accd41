"""The training loop. PBG's iteration manager orders the passes, and its schedulers the buckets."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import closing

from torchbiggraph.bucket_scheduling import BucketStats
from torchbiggraph.stats import Stats
from torchbiggraph.train import IterationManager

from pbg_rs.storage.checkpoint import Checkpoint
from pbg_rs.storage.edges import Edges
from pbg_rs.training.bucket import BucketTrainer, Chunk
from pbg_rs.training.callbacks import Callback, Pass
from pbg_rs.training.checkpoints import Checkpoints
from pbg_rs.training.history import History
from pbg_rs.training.init import InitialValues
from pbg_rs.training.run import Run
from pbg_rs.training.steps.base import Tables
from pbg_rs.training.tables import SharedParameters
from pbg_rs.training.team import Team
from pbg_rs.training.workers import Workers

Evaluate = Callable[[Edges, SharedParameters, Tables], Stats | None]  # for `eval_fraction`


class Loop:
    """Making one changes nothing on disk, so what is wrong with its inputs is told in time."""

    def __init__(self, run: Run, previous: Checkpoint | None, team: Team) -> None:
        self._run, self._team = run, team
        version, config = previous.version if previous else 0, run.config
        self.passes = IterationManager(
            config.num_epochs, config.edge_paths, run.chunks, iteration_idx=version
        )
        start = InitialValues(run, previous)
        self._shared = start.shared_parameters()
        self._checkpoints = Checkpoints(run, self._shared, self.passes)
        self._partitions = team.partition_store(start, self._checkpoints)
        self._workers = Workers(run.workers, team.round_seconds)
        self._trainer = BucketTrainer(run, self._shared, self._workers)
        self.history = History(run, version)

    def train(
        self, callbacks: Sequence[Callback], evaluate: Evaluate | None = None
    ) -> Iterator[BucketStats]:
        """Train to the end, and yield each bucket's statistics."""
        self._checkpoints.prune()
        self.history.rewind()
        self._team.share(self._shared, self._partitions)
        with closing(self._workers):
            for _, path, chunk_number in self.passes:
                yield from self._train_pass(path, chunk_number, [self._team, *callbacks], evaluate)
                if self._end_pass([self._team, *callbacks]).stop:
                    break
        self._checkpoints.finish()

    def _train_pass(
        self, path: int, number: int, callbacks: Sequence[Callback], evaluate: Evaluate | None
    ) -> Iterator[BucketStats]:
        def after_round(edges: float, loss: float) -> None:
            for callback in callbacks:
                callback.after_round(edges, loss)

        version = self.passes.iteration_idx
        scheduler, held = self._team.start_pass(version), None
        while True:
            bucket, remaining = scheduler.acquire_bucket()
            # The last bucket's lock is kept until the partitions that leave with it are stored.
            self._partitions.put_back_all_but(bucket)
            if held is not None:
                scheduler.release_bucket(*held)
                held = None
            if bucket is None:
                if remaining == 0:
                    return
                self._team.wait_for_lock()
                continue

            tables = self._partitions.take_bucket(bucket, scheduler.check_and_set_dirty)
            chunk = Chunk(path, tuple(bucket), number)
            before = evaluate and evaluate(self._trainer.withheld(chunk), self._shared, tables)
            trained = self._trainer.train(chunk, version, tables, after_round)
            after = evaluate and evaluate(self._trainer.withheld(chunk), self._shared, tables)
            index = (version + 1) * len(self._run.graph.buckets) - remaining
            held = bucket, BucketStats(*bucket, index, trained, before, after)
            yield held[1]

    def _end_pass(self, callbacks: Sequence[Callback]) -> Pass:
        version, checkpoints = self.passes.iteration_idx + 1, self._checkpoints
        buckets = self._team.end_pass()
        is_due = checkpoints.is_due(version) or any(c.wants_checkpoint(version) for c in callbacks)
        if is_due:
            checkpoints.write(version, self._partitions)
        self._team.barrier()

        done = Pass(version, version == self._run.last_version, is_due, self.history.epochs)
        if self._run.rank == 0:
            self.history.add_pass(self.passes, buckets, self._trainer.initial_loss)
            if is_due:
                for callback in callbacks:
                    callback.review(done)
                self.history.flush()
                checkpoints.commit(version, done.keep)
        done.stop = self._team.agree(done.stop)
        for callback in callbacks:
            callback.after_pass(done)
        return done
