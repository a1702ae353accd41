"""A whole run: the checks, the loop with its usual callbacks, and a summary."""

import logging
import shlex
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, closing

from torchbiggraph.bucket_scheduling import BucketStats

from pbg_rs.errors import UserError
from pbg_rs.storage.checkpoint import Checkpoint
from pbg_rs.training.callbacks import Callback
from pbg_rs.training.loop import Evaluate, Loop
from pbg_rs.training.progress import Progress, format_count
from pbg_rs.training.resuming import changed_settings, is_finished, open_previous
from pbg_rs.training.run import Diverged, Run
from pbg_rs.training.signals import Interrupted
from pbg_rs.training.team import Team
from pbg_rs.training.tensorboard import TensorBoard
from pbg_rs.training.validation import LossCheck, Validator

logger = logging.getLogger("pbg_rs")


def train(
    team: Team, more_callbacks: Sequence[Callback] = (), evaluate: Evaluate | None = None
) -> Iterator[BucketStats]:
    """Yields each bucket's statistics; as in PBG, those of a resumed run's past come first."""
    run = team.run
    try:
        with team.joined(), ExitStack() as cleanup:
            yield from _train(run, team, more_callbacks, evaluate, cleanup)
    except Interrupted as interrupted:
        interrupted.add_note(run.how_to_go_on())
        raise
    except Diverged as error:
        raise UserError(f"{error} {run.how_to_go_on('a lower lr')}") from None
    except OSError as error:
        raise UserError(f"{error}. {run.how_to_go_on()}") from None
    except MemoryError:
        raise UserError(f"Out of memory. {run.how_to_go_on('more memory')}") from None


def _train(
    run: Run, team: Team, more: Sequence[Callback], evaluate: Evaluate | None, cleanup: ExitStack
) -> Iterator[BucketStats]:
    previous = open_previous(run)
    if is_finished(run, previous):
        return
    run.resources.require_room(run.folder)
    team.gather()  # every rank has measured the folder before rank 0 clears it
    if run.rank == 0:
        cleanup.enter_context(run.writer.locked())
        previous = open_previous(run)  # as the last writer left it
    _announce(run, previous)
    loop, version = Loop(run, previous, team, evaluate), previous.version if previous else 0
    del previous  # an open version would keep its disk space after it is pruned

    validator = Validator(run, version) if run.config.validate_every and run.rank == 0 else None
    board = TensorBoard(run.folder) if run.config.tensorboard and run.rank == 0 else None
    progress = Progress(run, version)
    team.before_abrupt_exit = progress.close
    callbacks = [c for c in (validator, LossCheck(run), board, progress, *more) if c is not None]
    for callback in callbacks:
        cleanup.enter_context(closing(callback))
    yield from loop.history.earlier_buckets()
    yield from loop.train(callbacks)
    progress.close()
    _summarize(run, progress, loop, validator)


def _announce(run: Run, previous: Checkpoint | None) -> None:
    graph, config, reason = run.graph, run.config, run.objective.autograd_reason
    logger.info(
        "Training %s, dimension %d, on %s edges, %s entities and %s relations: %s, %d worker(s).",
        "/".join(dict.fromkeys(relation.operator for relation in config.relations)),
        config.dimension,
        f"{run.edges_per_epoch:,}",
        f"{graph.entity_total:,}",
        f"{len(graph.relations):,}",
        f"autograd ({reason})" if reason else "fused kernels",
        run.workers,
    )
    if config.partitions > 1:
        dealt = run.resources.dealt
        logger.info("Each pass deals the %d stored partitions into %d.", config.partitions, dealt)
    if previous is not None:
        changes = ", ".join(changed_settings(run, previous))
        where = run.describe_version(previous.version)
        logger.info("Resuming after %s%s.", where, f", with {changes}" if changes else "")


def _summarize(run: Run, progress: Progress, loop: Loop, validator: Validator | None) -> None:
    logger.info(
        "Trained %s edges in %.1f s (%s edges/s), up to %s.",
        format_count(progress.edges),
        progress.seconds,
        format_count(progress.edges / progress.seconds),
        run.describe_version(progress.version),
    )
    if run.rank != 0:
        return
    logger.info("The last epoch's loss was %.4g.", loop.history.epochs[-1]["loss"])
    if validator and (best := validator.best):
        where = run.describe_version(best.version)
        logger.info("Kept %s, the best: valid MRR %.4f.", where, best.mrr)
    folder = shlex.quote(str(run.folder))
    if "test" in run.graph.splits:
        step = f"pbg-rs eval {folder}"
    else:
        step = f"pbg-rs predict {folder} --head NAME --relation NAME"
    logger.info("The model is in %s. Next: %s", run.folder, step)
