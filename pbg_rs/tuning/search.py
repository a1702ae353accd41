"""A search by Optuna: trials until the time is up, in a study that can be resumed."""

import hashlib
import json
import logging
import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

import optuna
from optuna.storages import JournalStorage
from optuna.storages.journal import JournalFileBackend
from optuna.trial import FrozenTrial, TrialState, create_trial

from pbg_rs.config.parsing import parse
from pbg_rs.errors import UserError
from pbg_rs.storage.files import FORMAT_VERSION
from pbg_rs.training.run import Diverged, Run
from pbg_rs.training.validation import NothingLearnt
from pbg_rs.tuning.choice import Choice
from pbg_rs.tuning.space import holds, search_space, starting_values
from pbg_rs.tuning.task import Task
from pbg_rs.tuning.trial import OutOfTime, train_trial
from pbg_rs.tuning.tuned_config import write_tuned

logger = logging.getLogger("pbg_rs")

_RANDOM_TRIALS = 6  # before earlier trials steer later ones
# Lenient, because a high rate that is annealed looks bad early, and often wins.
_SURVIVING_PERCENT = 60
_ENDED = (TrialState.COMPLETE, TrialState.PRUNED)


class Search:
    def __init__(self, task: Task, keys: Sequence[str], choice: Choice | None) -> None:
        """With a `choice`, its settings take the place of the config's."""
        self._task, self._choice = task, choice
        self._given = choice.settings if choice else task.overridden(task.written)
        self._run = run = Run(parse(self._given))
        self._space = search_space(run, keys, task.held_keys)
        if "lr" in self._space and run.config.relation_lr is not None:
            # A model's own relation_lr is a default only while lr is not given.
            self._given["relation_lr"] = run.config.relation_lr

    def run(
        self, deadline: float, trials: int | None, final: Callable[[], Mapping[str, Any]]
    ) -> dict[str, Any]:
        """Search until then, or until the study has that many trials, and describe the best.

        However the search ends, the best config is written, with the `final` settings.
        """
        study = self._open_study()
        logger.info(
            "Searching %s for the best valid %s.", ", ".join(self._space), self._task.metric
        )
        try:
            with suppress(OutOfTime):
                while trials is None or len(study.get_trials(False, _ENDED)) < trials:
                    self._try(study, deadline)
        finally:
            if finished := study.get_trials(False, [TrialState.COMPLETE]):
                self._write(study.best_trial, final())
        ended = study.get_trials(False, _ENDED)
        if not finished:
            raise UserError(
                "Every trial diverged. Start from a lower lr."
                if ended
                else "No trial ended in time. Give more --minutes, or fewer -p num_epochs."
            )
        return {
            "metric": self._task.metric,
            "best": study.best_value,
            "first": ended[0].value if ended[0] is finished[0] else None,
            "settings": _rounded(study.best_params),
            "trials": len(ended),
            "pruned": len(ended) - len(finished),
            "config": str(self._task.tuned),
        }

    def _open_study(self) -> optuna.Study:
        task, run, choice = self._task, self._run, self._choice
        identity = {
            "format version": FORMAT_VERSION,
            "config": run.settings_digest,
            "graph": run.writer.graph_identity,
            "metric": [task.metric, task.sample],
            "search space": repr(self._space),
        }
        folder = task.folder / (f"{choice.model}_{run.config.num_epochs}_epochs" if choice else "")
        folder.mkdir(exist_ok=True)
        study = _load_study(journal := folder / "journal.log")
        if not study.get_trials(False, _ENDED):
            journal.unlink()  # nothing was learnt, so this search may be another
            study = _load_study(journal)
            study.set_user_attr("identity", identity)
            # The config itself goes first, so that the best is never worse than it.
            own = starting_values(run)
            space = {key: kind for key, kind in self._space.items() if holds(kind, own[key])}
            params = {key: own[key] for key in space}
            if choice:  # it has been tried
                study.add_trial(
                    create_trial(params=params, distributions=space, value=choice.value)
                )
            else:
                study.enqueue_trial(params)
        for key, value in json.loads(json.dumps(identity)).items():
            if study.user_attrs["identity"].get(key) != value:
                raise UserError(
                    f"The search in {folder} had another {key}. Choose another --name, or "
                    "delete that folder."
                )
        # A resumed sampler must not repeat the draws of the one before.
        seed = (run.config.seed + len(study.trials)) % 2**32
        study.sampler = optuna.samplers.TPESampler(n_startup_trials=_RANDOM_TRIALS, seed=seed)
        for unfinished in study.get_trials(False, [TrialState.RUNNING]):
            study.tell(unfinished.number, state=TrialState.FAIL)
        return study

    def _try(self, study: optuna.Study, deadline: float) -> None:
        started = time.monotonic()
        if started > deadline:
            raise OutOfTime
        trial = study.ask(self._space)
        drawn = _rounded(trial.params)
        text = " ".join(f"{key}={value}" for key, value in drawn.items())
        try:
            run = self._task.trial_run(self._given | drawn)
        except UserError as error:
            raise UserError(
                f"A trial drew {text}. {error} List the values that may be drawn, with --search "
                "KEY=A,B,C."
            ) from None

        def look(quarter: int, value: float) -> None:
            trial.report(value, quarter)
            if trial.should_prune():
                raise optuna.TrialPruned(f"{value:.4f} after {quarter}/4, so pruned")

        try:
            value, _ = train_trial(run, self._task.measure, deadline, look)
        except (optuna.TrialPruned, Diverged, NothingLearnt) as reason:
            study.tell(trial, state=TrialState.PRUNED)
            outcome = str(reason) if isinstance(reason, optuna.TrialPruned) else "diverged"
        else:
            study.tell(trial, value)
            outcome = f"{value:.4f}"
            if study.best_trial.number == trial.number:
                outcome += ", the best so far"
        seconds = time.monotonic() - started
        logger.info("Trial %d: %s (%.0f s)  %s", trial.number, outcome, seconds, text)

    def _write(self, best: FrozenTrial, final: Mapping[str, Any]) -> None:
        task = self._task
        final = {key: value for key, value in final.items() if key not in task.held_keys}
        chosen = _rounded(best.params) | final
        digest = hashlib.sha256(repr((self._run.settings_digest, chosen)).encode()).hexdigest()
        kept = {key: value for key, value in task.written.items() if key in self._given}
        changes = {k: v for k, v in self._given.items() if k not in kept or kept[k] != v} | chosen
        dropped = [key for key in task.written if key not in kept]
        verdict = f"valid {task.metric} {best.value:.4f}"
        write_tuned(
            task.config, task.tuned, changes, dropped, f"_{task.name}_{digest[:6]}", verdict
        )


def _load_study(journal: Path) -> optuna.Study:
    optuna.logging.set_verbosity(optuna.logging.ERROR)
    return optuna.create_study(
        study_name="pbg_rs",
        storage=JournalStorage(JournalFileBackend(str(journal))),
        pruner=optuna.pruners.PercentilePruner(_SURVIVING_PERCENT, n_startup_trials=4),
        direction="maximize",
        load_if_exists=True,
    )


def _rounded(settings: dict[str, Any]) -> dict[str, Any]:
    """Trials train with the very values that a config will show."""
    return {k: float(f"{v:.3g}") if isinstance(v, float) else v for k, v in settings.items()}
