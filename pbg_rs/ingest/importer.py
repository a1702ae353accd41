"""`import_graph`: users' edges to a folder that is ready to train."""

import logging
import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from pbg_rs.errors import UserError
from pbg_rs.ingest.build import Request, build_graph
from pbg_rs.ingest.columns import choose_columns
from pbg_rs.ingest.growth import EarlierGraph
from pbg_rs.ingest.holdout import Holdout
from pbg_rs.ingest.numbering import EntityType
from pbg_rs.ingest.options import ReadOptions
from pbg_rs.ingest.partitioning import choose_partitions
from pbg_rs.ingest.run_folder import RunFolder
from pbg_rs.machine import usable_memory
from pbg_rs.models import recipes
from pbg_rs.storage.graph import MAX_PARTITIONS, Graph
from pbg_rs.storage.traits import Traits

logger = logging.getLogger(__name__)

DEFAULT_MODEL = "transh"

_VALIDATIONS = 5
_FEWEST_TO_VALIDATE = 500  # edges; fewer would choose a checkpoint by chance
_MOST_ENTITIES_TO_VALIDATE = 200_000
_SUMMARY_FIELDS = (
    "entities relations edges false weighted partitions rows held_out entity_types model "
    "fingerprint sources notes"
)
_HELD_OUT_WARNINGS = {
    "repeated": "repeat another row; they are kept",
    "in_train": "are training edges too; evaluation leaves them out",
    "unseen_entity": "name an entity that training lacks; evaluation counts them, and answers "
    "leave the entity out",
    "unseen_relation": "name a relation that training lacks; evaluation counts them, and answers "
    "leave the relation out",
}


def import_graph(
    train: Any,
    out: str | os.PathLike[str],
    *,
    valid: Any = None,
    test: Any = None,
    model: str | None = None,
    partitions: int | None = None,
    seed: int = 0,
    valid_fraction: float = 0,
    test_fraction: float = 0,
    holdout_relation: str | None = None,
    extend: str | os.PathLike[str] | None = None,
    memory: int | str | None = None,
    overwrite: bool = False,
    columns: Sequence[str | int] | None = None,
    type_columns: Sequence[str | int] | None = None,
    label_column: str | int | None = None,
    weight_column: str | int | None = None,
    **reading: Any,
) -> dict[str, Any]:
    """Write `out`/graph and `out`/config.py, all or nothing, and return a summary.

    The summary has the counts, how each input was understood (`sources`), and the `config`'s path.

    Args:
        train: The training edges: a file, a data frame, an Arrow table, an array or a list with a
            row for each edge, or a list of those. With `extend` it may be None.
        out: The run's folder.
        valid: Validation edges, in the same forms.
        test: Test edges, in the same forms.
        model: The model to configure. By default transh, or that of the graph that is extended.
        partitions: How many to cut the entities into. By default the fewest that fit memory.
        seed: Fixes the ids, the split and training.
        valid_fraction: The share of `train` to split off for validation.
        test_fraction: The share of `train` to split off for testing.
        holdout_relation: Apply the fractions to this relation alone.
        extend: An earlier run's folder, to whose graph these edges are added.
        memory: A cap for the import, in bytes or as in "8GB". By default half of what is free.
        overwrite: Discard the model and config that `out` holds.
        columns: Those of head, relation and tail, or of head and tail: names, or positions from 1.
        type_columns: The columns of the heads' and the tails' types, or "none".
        label_column: The column that holds 1 or -1, or "none".
        weight_column: The column of edge weights, or "none". By default one headed `weight`.
        type_prefix: What ends the type that starts each name: "::" for Gene::7.
        head_type: The type of every head.
        tail_type: The type of every tail.
        relation: The relation of inputs that have no column for it.
        skip_bad_rows: Count bad rows and go on.
        separator: What is between a text file's fields. This and the next four are told from the
            file by default.
        header: Whether the first row names the columns.
        quotes: Whether double quotes enclose fields.
        trim: Whether to strip spaces around fields.
        comments: Whether a whole row that starts with "# " is a comment.
        skip: Lines to pass over at the top of each file.
        encoding: That of text files. The default is UTF-8.
    """
    chosen = choose_columns(columns, type_columns, label=label_column, weight=weight_column)
    options = ReadOptions(chosen, **reading)
    holdout = Holdout(valid_fraction, test_fraction, holdout_relation)
    _check_numbers(partitions, seed, holdout)
    run = RunFolder(Path(out))
    run.check_ours()
    old = None if extend is None else RunFolder(Path(extend))
    if old:
        model, settings = _inherit(old, run, model, partitions, valid_fraction + test_fraction)
    else:
        model, settings = recipes.known(model or DEFAULT_MODEL), {}
    if not overwrite:
        run.foresee_refusal(model, seed, partitions)

    def fitting_partitions(types: Sequence[EntityType], edges: int) -> int:
        dimension = recipes.dimension_for(model, sum(kind.size for kind in types))
        return partitions or choose_partitions(types, edges, dimension, usable_memory())

    inputs = {"train": train, "valid": valid, "test": test}
    earlier = EarlierGraph(old.graph) if old else None
    request = Request(inputs, options, fitting_partitions, seed, holdout, earlier, memory)

    def build(draft: Path) -> dict[str, Any]:
        graph = build_graph(request, draft)
        return graph | {"model": model, "settings": settings or _settings(model, graph, draft)}

    manifest, status = run.write(build, old.model if old and old.trained else None, overwrite)
    _warn(manifest, partitions)
    summary = {key: manifest[key] for key in _SUMMARY_FIELDS.split()}
    return summary | {"config": str(run.config), "status": status}


def _inherit(
    old: RunFolder, new: RunFolder, model: str | None, partitions: int | None, held_out: float
) -> tuple[str, dict[str, Any]]:
    old_model, settings = old.model_settings()
    if new.path.resolve() == old.path.resolve():
        raise UserError("--extend leaves the old folder as it is. Give --out a new one.")
    if model not in (None, old_model) or partitions not in (None, old.manifest()["partitions"]):
        raise UserError("--extend keeps the old --model and --partitions. Leave them out.")
    if held_out and old.trained:
        raise UserError(
            f"{old.model} has trained on the old edges, so none of them can be held out now. Give "
            "new ones with --valid and --test, in place of the fractions."
        )
    if not old.trained:
        logger.warning("%s holds no checkpoint, so training will start afresh.", old.model)
    return old_model, settings


def _settings(model: str, graph: Mapping[str, Any], folder: Path) -> dict[str, Any]:
    """The model's recipe for the graph, with validation where that costs little."""
    traits = Traits.of(Graph(folder, graph["layout"]), folder / "train", graph["edges"]["train"])
    settings = recipes.recipe(model, traits)
    unseen = graph["edges"].get("valid", 0) - graph["held_out"].get("valid", {}).get("in_train", 0)
    if unseen >= _FEWEST_TO_VALIDATE and traits.entities <= _MOST_ENTITIES_TO_VALIDATE:
        settings["validate_every"] = -(-settings["num_epochs"] // _VALIDATIONS)
    return settings


def _check_numbers(partitions: int | None, seed: int, holdout: Holdout) -> None:
    valid, test, relation = holdout
    if partitions is not None and not 1 <= partitions <= MAX_PARTITIONS:
        raise UserError(f"--partitions takes a number from 1 to {MAX_PARTITIONS}.")
    if not 0 <= seed < 2**32:
        raise UserError(f"--seed takes a number from 0 to {2**32 - 1}.")
    if not (valid >= 0 and test >= 0 and valid + test < 1):
        raise UserError("--valid-fraction and --test-fraction, such as 0.05, must total below 1.")
    if relation is not None and not valid + test:
        raise UserError("--holdout-relation needs --valid-fraction or --test-fraction.")


def _warn(manifest: Mapping[str, Any], partitions: int | None) -> None:
    for split, flaws in manifest["held_out"].items():
        for flaw, count in flaws.items():
            if count:
                logger.warning("%s: %s row(s) %s.", split, f"{count:,}", _HELD_OUT_WARNINGS[flaw])
    if partitions and manifest["partitions"] < partitions:
        logger.warning("There are fewer entities than partitions, so the graph has one partition.")
