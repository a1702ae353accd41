"""Whether a run may go on from what its checkpoint folder holds."""

import logging
from typing import Any

from pbg_rs.errors import UserError
from pbg_rs.models import options_of
from pbg_rs.storage.checkpoint import VERSION, Checkpoint, committed_version, model_file
from pbg_rs.training.run import Run

logger = logging.getLogger("pbg_rs")

_MODEL_KEYS = ("dynamic_relations", "dimension", "comparator", "bias", "global_emb", "max_norm")


def open_previous(run: Run) -> Checkpoint | None:
    """The checkpoint to resume, if there is one. It must be of this model on this graph."""
    if committed_version(run.folder) == 0:
        # The first pass is always committed, so later files mean that the version file was lost.
        for path in run.folder.glob("model.v*.h5"):
            if path not in (model_file(run.folder, 0), model_file(run.folder, 1)):
                raise UserError(
                    f"{run.folder} holds {path.name} but no {VERSION}. Write that version's number "
                    "into that file to resume, or choose another checkpoint_path."
                )
        return None

    previous = Checkpoint(run.folder)
    before = _model_facts(run, previous.config, previous.chunks)
    now = _model_facts(run, run.values, run.chunks)
    for key in (key for key in now if before.get(key) != now[key]):
        _refuse(run, f"{key} was {before.get(key)!r} and is now {now[key]!r}")
    if not previous.is_trained_on(run.graph, run.edge_folders):
        _refuse(run, "it was trained on other entities, relations or edges")
    return previous


def is_finished(run: Run, previous: Checkpoint | None) -> bool:
    """If so, it also says how to go on."""
    version = previous.version if previous else 0
    has_ended = previous and previous.manifest.get("finished_with") == run.settings_digest
    if version < run.last_version and not has_ended:
        return False
    logger.info(
        "Nothing to do: %s is at %s, and num_epochs is %d. To train on, add -p num_epochs=%d; to "
        "start over, choose another checkpoint_path.",
        run.folder,
        run.describe_version(version),
        run.config.num_epochs,
        2 * max(run.config.num_epochs, version // run.passes_per_epoch, 1),
    )
    return True


def changed_settings(run: Run, previous: Checkpoint) -> list[str]:
    return [
        f"{key} {previous.config[key]} -> {value}" if key != "relations" else "relation weights"
        for key, value in run.shared_values.items()
        if previous.config.get(key, value) != value
    ]


def _model_facts(run: Run, config: dict[str, Any], chunks: int) -> dict[str, Any]:
    """What gives the stored numbers, and the version number, their meaning."""
    facts: dict[str, Any] = {"the number of relations": len(config["relations"])}
    for index, relation in enumerate(config["relations"]):
        fields = ("operator", "lhs", "rhs", *(() if config["dynamic_relations"] else ("name",)))
        facts |= {f"relations.{index}.{field}": relation[field] for field in fields}
    facts["entities"] = {name: kind["num_partitions"] for name, kind in config["entities"].items()}
    facts["reciprocal"] = config.get("reciprocal", False)
    facts |= {key: config.get(key) for key in (*_MODEL_KEYS, *options_of(type(run.model)))}
    facts["the number of edge_paths"] = len(config["edge_paths"])
    return facts | {"num_edge_chunks": chunks}


def _refuse(run: Run, reason: str) -> None:
    raise UserError(
        f"Cannot resume the checkpoint in {run.folder}: {reason}. Nothing was changed. Choose "
        "another checkpoint_path; with init_path set to this one, it starts from these vectors."
    )
