"""A search by Optuna: trials until the time is up, in a study that can be resumed."""

import copy
import hashlib
import json
import logging
import time
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

import optuna
from optuna.storages import JournalStorage
from optuna.storages.journal import JournalFileBackend
from optuna.trial import TrialState, create_trial

from pbg_rs.config.parsing import ON_ONE_MACHINE, apply_overrides, parse, read_config
from pbg_rs.errors import UserError
from pbg_rs.models.recipes import operator_of
from pbg_rs.storage.files import FORMAT_VERSION
from pbg_rs.storage.locking import sole_writer
from pbg_rs.training.run import Diverged, Run
from pbg_rs.training.signals import handling_signals, interrupt
from pbg_rs.training.validation import NothingLearnt
from pbg_rs.tuning.choice import Choice
from pbg_rs.tuning.objective import make_objective
from pbg_rs.tuning.space import holds, search_space, starting_values
from pbg_rs.tuning.trial import OutOfTime, study_folder, train_trial
from pbg_rs.tuning.tuned_config import require_replaceable, tuned_path, with_operator, write_tuned

logger = logging.getLogger("pbg_rs")

_RANDOM_TRIALS = 6  # before earlier trials steer later ones
# Lenient, because a high rate that is annealed looks bad early, and often wins.
_SURVIVING_PERCENT = 60
_ENDED = (TrialState.COMPLETE, TrialState.PRUNED)


class Search:
    def __init__(
        self,
        config: Path,
        overrides: Sequence[str] = (),
        *,
        keys: Sequence[str] = (),
        metric: str = "mrr",
        sample: int = 5000,
        name: str = "tuned",
        choice: Choice | None = None,
    ) -> None:
        """With a `choice`, that model and its settings take the place of the config's."""
        self._config, self._metric, self._name = config, metric, name
        self._tuned = tuned_path(config, name)
        require_replaceable(self._tuned)
        self._choice, self._operator = choice, choice and operator_of(choice.model)
        self._overridden = [text.partition("=")[0] for text in overrides]
        written = read_config(config)
        if self._operator:
            written = with_operator(written, self._operator)
        chosen = choice.settings if choice else {}
        self._given = apply_overrides(copy.deepcopy(written) | chosen, overrides)
        self._fixed = {k: v for k, v in self._given.items() if k not in written or written[k] != v}
        self._run = run = Run(parse(self._given))
        if run.config.num_machines > 1:
            raise UserError(f"Tuning runs on one machine. Add -p {' '.join(ON_ONE_MACHINE)}")
        self._space = search_space(run, keys, self._overridden)
        if "lr" in self._space and run.config.relation_lr is not None:
            # A model's own relation_lr is a default only while lr is not given.
            self._fixed["relation_lr"] = self._given["relation_lr"] = run.config.relation_lr
        self._measure = make_objective(run, metric, sample)
        self._folder = study_folder(run, name)
        if choice:
            self._folder /= f"{choice.model}_{run.config.num_epochs}_epochs"
        self._identity = {
            "format version": FORMAT_VERSION,
            "config": run.settings_digest,
            "graph": run.writer.graph_identity,
            "metric": [metric, sample],
            "search space": repr(self._space),
        }

    def run(self, minutes: float, trials: int | None = None) -> dict[str, Any]:
        """Search for that long, or until the study has that many trials. Returns the best."""
        deadline = time.monotonic() + 60 * minutes
        with sole_writer(self._folder):
            self._study = study = self._open_study()
            logger.info("Searching %s for the best valid %s.", ", ".join(self._space), self._metric)
            with handling_signals(interrupt), suppress(OutOfTime):
                while trials is None or len(study.get_trials(False, _ENDED)) < trials:
                    self._try(study, deadline)
            return self._conclude(study)

    def _open_study(self) -> optuna.Study:
        optuna.logging.set_verbosity(optuna.logging.ERROR)
        journal = self._folder / "journal.log"
        study = _load_study(journal)
        if not study.get_trials(False, _ENDED):
            journal.unlink()  # nothing was learnt, so this search may be another
            study = _load_study(journal)
            study.set_user_attr("identity", self._identity)
            # The config itself goes first, so that the best is never worse than it.
            own = starting_values(self._run)
            space = {key: kind for key, kind in self._space.items() if holds(kind, own[key])}
            params = {key: own[key] for key in space}
            if self._choice:  # it has been tried
                value = self._choice.value
                study.add_trial(create_trial(params=params, distributions=space, value=value))
            else:
                study.enqueue_trial(params)
        for key, value in json.loads(json.dumps(self._identity)).items():
            if study.user_attrs["identity"].get(key) != value:
                raise UserError(
                    f"The search in {self._folder} had another {key}. Choose another --name, or "
                    "delete that folder."
                )
        # A resumed sampler must not repeat the draws of the one before.
        seed = (self._run.config.seed + len(study.trials)) % 2**32
        study.sampler = optuna.samplers.TPESampler(n_startup_trials=_RANDOM_TRIALS, seed=seed)
        for unfinished in study.get_trials(False, [TrialState.RUNNING]):
            study.tell(unfinished.number, state=TrialState.FAIL)
        return study

    def _try(self, study: optuna.Study, deadline: float) -> None:
        started = time.monotonic()
        if started > deadline:
            raise OutOfTime
        trial = study.ask(self._space)

        def look(quarter: int, value: float) -> None:
            trial.report(value, quarter)
            if trial.should_prune():
                raise optuna.TrialPruned(f"{value:.4f} after {quarter}/4, so pruned")

        try:
            value = self._train(_rounded(trial.params), look, deadline)
        except (optuna.TrialPruned, Diverged, NothingLearnt) as reason:
            study.tell(trial, state=TrialState.PRUNED)
            outcome = str(reason) if isinstance(reason, optuna.TrialPruned) else "diverged"
        else:
            study.tell(trial, value)
            outcome = f"{value:.4f}"
            if study.best_trial.number == trial.number:
                self.write_best()
                outcome += ", the best so far"
        seconds, settings = time.monotonic() - started, _as_text(_rounded(trial.params).items())
        logger.info("Trial %d: %s (%.0f s)  %s", trial.number, outcome, seconds, settings)

    def _train(
        self, settings: dict[str, Any], look: Callable[[int, float], None], deadline: float
    ) -> float:
        folder = self._folder / "trial"
        try:
            run = Run(parse(self._given | settings | {"checkpoint_path": str(folder)}))
        except UserError as error:
            raise UserError(
                f"A trial drew {_as_text(settings.items())}. {error} List the values that may be "
                "drawn, with --search KEY=A,B,C."
            ) from None
        return train_trial(run, self._measure, look, deadline)[0]

    def write_best(self, more: Mapping[str, Any] = {}) -> None:
        """With `more` settings, but for those that -p holds."""
        best = self._study.best_trial
        more = {key: value for key, value in more.items() if key not in self._overridden}
        changes = self._fixed | _rounded(best.params) | more
        digest = hashlib.sha256(repr((self._run.settings_digest, changes)).encode()).hexdigest()
        suffix = f"_{self._name}_{digest[:6]}"
        verdict = f"valid {self._metric} {best.value:.4f}"
        write_tuned(self._config, self._tuned, changes, suffix, verdict, self._operator)

    def _conclude(self, study: optuna.Study) -> dict[str, Any]:
        ended = study.get_trials(False, _ENDED)
        finished = [trial for trial in ended if trial.state == TrialState.COMPLETE]
        if not finished:
            raise UserError(
                "Every trial diverged. Start from a lower lr."
                if ended
                else "No trial ended in time. Give more --minutes, or fewer -p num_epochs."
            )
        self.write_best()
        return {
            "metric": self._metric,
            "best": study.best_value,
            "first": ended[0].value if ended[0] is finished[0] else None,
            "settings": _rounded(study.best_params),
            "trials": len(ended),
            "pruned": len(ended) - len(finished),
            "config": str(self._tuned),
        }


def _load_study(journal: Path) -> optuna.Study:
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


def _as_text(settings: Iterable[tuple[str, Any]]) -> str:
    return " ".join(f"{key}={value}" for key, value in settings)
