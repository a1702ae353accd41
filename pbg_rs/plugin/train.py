"""`torchbiggraph_train` for a config that imports pbg_rs."""

import logging
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any

import torchbiggraph.train

from pbg_rs.config.checks import refuse_keys_that_pbg_ignores, why_only_pbg_can_train
from pbg_rs.config.parsing import parse, read_config
from pbg_rs.config.schema import Config
from pbg_rs.errors import UserError
from pbg_rs.plugin.embedder import evaluate_with_pbg
from pbg_rs.storage.graph import local_path
from pbg_rs.training import session
from pbg_rs.training.callbacks import Callback
from pbg_rs.training.progress import showing_logs
from pbg_rs.training.run import Run
from pbg_rs.training.signals import Interrupted, StopRequest, handling_signals
from pbg_rs.training.team import Team

logger = logging.getLogger("pbg_rs")


def train(stock: Callable, config: Config, *args: Any, **kwargs: Any) -> None:
    """As a command: it shows its progress, and stops in good order when it is told to."""
    if _is_left_to_pbg(config, *args, **kwargs):
        stock(config, *args, **kwargs)
        return
    stop = StopRequest()
    with showing_logs(config.verbose), handling_signals(stop.handle):
        try:
            for _ in _train(config, [stop], *args, **kwargs):
                pass
        except Interrupted as interrupted:
            logger.warning(" ".join([str(interrupted), *getattr(interrupted, "__notes__", ())]))
            raise SystemExit(interrupted.exit_code) from None


def train_and_report_stats(stock: Callable, config: Config, *args: Any, **kwargs: Any) -> Iterator:
    """As a generator, which may be suspended, and so touches nothing that is global."""
    if _is_left_to_pbg(config, *args, **kwargs):
        return stock(config, *args, **kwargs)
    return _train(config, [], *args, **kwargs)


def train_config_file(path: Path, /, **overrides: Any) -> Path:
    """What `torchbiggraph_train PATH` does. Returns the checkpoint's folder."""
    overrides = {key: str(v) if isinstance(v, Path) else v for key, v in overrides.items()}
    config = parse(read_config(path) | overrides)
    if config.num_machines > 1:
        raise UserError(f"{path} is for several machines. Run `pbg-rs launch`, or each rank.")
    torchbiggraph.train.train(config)
    return local_path(config.checkpoint_path)


def _is_left_to_pbg(
    config: Config, model: Any = None, trainer: Any = None, *_: Any, **__: Any
) -> bool:
    if model is None and trainer is None:
        return why_only_pbg_can_train(config) is not None
    if trainer is None and (config.operator or config.limit is not None):
        raise UserError("A model of your own needs a trainer of your own, or PBG's settings.")
    refuse_keys_that_pbg_ignores(config, has_own_trainer=trainer is not None)
    return True


def _train(
    config: Config,
    callbacks: Sequence[Callback],
    model: None = None,
    trainer: None = None,
    evaluator: Any = None,
    rank: int = 0,
    subprocess_init: Callable[[], None] | None = None,
) -> Iterator:
    if evaluator is not None and not config.eval_fraction:
        raise UserError("An evaluator has no edges to rank while eval_fraction is 0. Raise that.")
    try:
        run = Run(config, rank)
    except OSError as error:
        raise UserError(str(error)) from None
    team = Team(run)
    if config.num_machines > 1:
        from pbg_rs.distributed.cluster import Cluster

        team = Cluster(run, subprocess_init)
    evaluate = evaluate_with_pbg(run, evaluator) if config.eval_fraction else None
    for bucket in session.train(team, callbacks, evaluate):
        logger.debug("Bucket (%d, %d): %s", *bucket[:2], bucket.train)
        yield bucket.index, bucket.eval_before, bucket.train, bucket.eval_after
