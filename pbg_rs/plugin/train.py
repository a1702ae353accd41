"""`torchbiggraph_train` for a config that imports pbg_rs: checks, the loop, and the last word."""

import logging
import shlex
from collections.abc import Callable, Iterator
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import Any

import torchbiggraph.train

from pbg_rs.errors import UserError
from pbg_rs.plugin.parsing import load_config
from pbg_rs.plugin.progress import format_count, quiet_logs
from pbg_rs.plugin.resuming import changed_settings, is_finished, open_previous
from pbg_rs.plugin.run import Run
from pbg_rs.plugin.schema import Config
from pbg_rs.plugin.seams import TrainerStandIn, fitted_into_pbg
from pbg_rs.plugin.stopping import Interrupted
from pbg_rs.plugin.trainer import Diverged
from pbg_rs.plugin.training import StoppedEarly, Training
from pbg_rs.storage.checkpoint import Checkpoint

logger = logging.getLogger("pbg_rs")


def train_and_report_stats(
    stock: Callable[..., Iterator],
    config: Config,
    model: Any = None,
    trainer: Any = None,
    evaluator: Any = None,
    rank: int = 0,
    subprocess_init: Callable[[], None] | None = None,
) -> Iterator:
    if model is not None or trainer is not None:
        if trainer is None and (config.operator or config.loss_fn == "ranking_limit"):
            raise UserError("A model of your own needs a trainer of your own, or PBG's settings.")
        yield from stock(config, model, trainer, evaluator, rank, subprocess_init)
        return

    with quiet_logs(config.verbose):
        try:
            run = Run(config, rank)
        except OSError as error:
            raise UserError(str(error)) from None
        try:
            yield from _train(stock, run, evaluator)
        except Interrupted as stop:
            logger.warning("%s %s", stop, run.how_to_go_on())
            raise SystemExit(stop.exit_code) from None
        except Diverged as error:
            raise UserError(f"{error} {run.how_to_go_on('a lower lr')}") from None
        except OSError as error:
            raise UserError(f"{error}. {run.how_to_go_on()}") from None


def train_config_file(path: Path) -> None:
    """What `torchbiggraph_train PATH` does."""
    torchbiggraph.train.train(load_config(path))


def _train(stock: Callable[..., Iterator], run: Run, evaluator: Any) -> Iterator:
    with ExitStack() as cleanup:
        previous = open_previous(run)
        if is_finished(run, previous):
            return
        run.needs.require_room(run.folder)
        if run.rank == 0:
            cleanup.enter_context(run.writer.locked())
            previous = open_previous(run)  # as the last writer left it
        _announce(run, previous)
        training = _training_class(run)(run, previous, cleanup)
        del previous  # an open version would keep its disk space after it is pruned
        yield from drive(stock, training, cleanup, evaluator)
    _conclude(training)


def drive(
    stock: Callable[..., Iterator], training: Training, cleanup: ExitStack, evaluator: Any = None
) -> Iterator:
    """Run PBG's loop with `training` fitted into it."""
    run = training.run
    cleanup.enter_context(fitted_into_pbg(training))
    config = run.config.changed(init_path=None, num_edge_chunks=run.chunks)
    with suppress(StoppedEarly):
        yield from stock(config, training.embedder, TrainerStandIn(), evaluator, run.rank)
    training.finish()


def _training_class(run: Run) -> type[Training]:
    if run.config.num_machines == 1:
        return Training
    from pbg_rs.plugin.cluster.training import ClusterTraining

    return ClusterTraining


def _announce(run: Run, previous: Checkpoint | None) -> None:
    graph, config, reason = run.graph, run.config, run.autograd_reason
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
    if previous is not None:
        changes = ", ".join(changed_settings(run, previous))
        where = run.describe_version(previous.version)
        logger.info("Resuming after %s%s.", where, f", with {changes}" if changes else "")


def _conclude(training: Training) -> None:
    run, progress = training.run, training.progress
    logger.info(
        "Trained %s edges in %.1f s (%s edges/s), up to %s.",
        format_count(progress.edges),
        progress.seconds,
        format_count(progress.edges / progress.seconds),
        run.describe_version(training.version),
    )
    if run.rank != 0:
        return
    logger.info("The last epoch's loss was %.4g.", training.history.epochs[-1]["loss"])
    if training.validator and (best := training.validator.best):
        logger.info(
            "Kept %s, the best: valid MRR %.4f.", run.describe_version(best.version), best.mrr
        )
    folder = shlex.quote(str(run.folder))
    if "test" in run.graph.splits:
        step = f"pbg-rs eval {folder}"
    else:
        step = f"pbg-rs predict {folder} --head NAME --relation NAME"
    logger.info("The model is in %s. Next: %s", run.folder, step)
