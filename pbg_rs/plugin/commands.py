"""PBG's other commands, for a config that imports pbg_rs."""

import json
import logging
from collections.abc import Callable, Iterator
from typing import Any, TextIO

import numpy as np
from torchbiggraph.checkpoint_manager import CheckpointManager
from torchbiggraph.converters.export_to_tsv import make_tsv_for_entities, write
from torchbiggraph.graph_storages import FileEntityStorage
from torchbiggraph.model import MultiRelationEmbedder, make_model
from torchbiggraph.stats import Stats

from pbg_rs.config.checks import why_only_pbg_can_train
from pbg_rs.config.schema import Config
from pbg_rs.errors import UserError
from pbg_rs.inference.evaluation import sample_edges
from pbg_rs.inference.ranking import FILTERED, RAW, Ranker, metrics
from pbg_rs.inference.trained import Trained
from pbg_rs.storage.checkpoint import Checkpoint
from pbg_rs.storage.graph import Graph, local_path

logger = logging.getLogger("torchbiggraph")


def do_eval_and_report_stats(
    stock: Callable[..., Iterator],
    config: Config,
    model: Any = None,
    evaluator: Any = None,
    subprocess_init: Callable[[], None] | None = None,
) -> Iterator:
    """PBG's statistics, from exact ranks. PBG itself samples rivals from one bucket's partitions,
    and ranks a NaN first."""
    if model is not None or evaluator is not None or why_only_pbg_can_train(config):
        yield from stock(config, model, evaluator, subprocess_init)
        return
    trained, all_stats = Trained(config.checkpoint_path), []
    _require_same_model(config, trained.checkpoint)
    graph, known = trained.graph, list(trained.checkpoint.edge_folders.values())
    for index, folder in enumerate(map(local_path, config.edge_paths)):
        edges = sample_edges(graph, graph.require_own(folder), None, np.random.default_rng())
        ranks = Ranker(graph, edges, {path.resolve() for path in (*known, folder)}).ranks(trained)
        rivals = np.maximum(np.diff(graph.type_starts)[graph.type_ids[:, edges.rel]] - 1, 1)
        by_edge = {"pos_rank": ranks[RAW], "mrr": 1 / ranks[RAW]}
        by_edge |= {f"r{k}": ranks[RAW] <= k for k in (1, 10, 50)}
        by_edge["auc"] = 1 - (ranks[RAW] - 1) / rivals
        sums = {name: float(values.mean(axis=0).sum()) for name, values in by_edge.items()}
        all_stats.append(Stats(count=edges.size, **sums))
        logger.info(f"{folder}, against all entities, raw: {all_stats[-1].average()}")
        logger.info(f"{folder}, filtered: {json.dumps(metrics(ranks[FILTERED]))}")
        yield index, None, all_stats[-1].average()
    logger.info(f"Stats: {Stats.sum(all_stats).average()}")
    yield None, None, Stats.sum(all_stats).average()


def make_tsv(
    stock: Callable, config: Config, entities_tf: TextIO, relation_types_tf: TextIO
) -> None:
    checkpoint = Checkpoint(config.checkpoint_path)
    _require_same_model(config, checkpoint)
    graph, manager = checkpoint.graph, CheckpointManager(config.checkpoint_path)
    for key in graph.partitions:
        graph.names(*key)  # PBG reads these files unchecked
        checkpoint.partition(*key).verify()
    module = make_model(config.changed(entity_path=str(graph.folder)))
    module.load_state_dict(manager.read_model()[0] or {}, strict=False)
    module.requires_grad_(False)
    make_tsv_for_entities(module, manager, FileEntityStorage(str(graph.folder)), entities_tf)
    _write_relation_parameters(module, graph, relation_types_tf)


def _write_relation_parameters(model: MultiRelationEmbedder, graph: Graph, file: TextIO) -> None:
    """PBG's format. Its own writer fails on static relations, and on all but vectors."""
    for side, operators in (("lhs", model.lhs_operators), ("rhs", model.rhs_operators)):
        for index, (declared, operator) in enumerate(zip(model.relations, operators, strict=True)):
            relations = graph.relations if graph.dynamic else [graph.relations[index]]
            for name, values in operator.named_parameters() if operator is not None else ():
                rows = values.detach() if graph.dynamic else [values.detach()]
                for relation, row in zip(relations, rows, strict=True):
                    shape = "x".join(map(str, row.shape)) or "1"
                    key = (relation.name, side, declared.operator, name, shape)
                    write(file, key, row.flatten().tolist())


def run_partition_server(
    _: Callable, config: Config, rank: int = 0, subprocess_init: Callable[[], None] | None = None
) -> None:
    from pbg_rs.distributed.servers import serve_partitions

    if subprocess_init is not None:
        subprocess_init()
    serve_partitions(config, rank)


def _require_same_model(config: Config, checkpoint: Checkpoint) -> None:
    saved, given = map(_model_layout, (checkpoint.config, config.to_dict()))
    for key in (key for key in given if saved.get(key) != given[key]):
        raise UserError(
            f"{checkpoint.folder} was trained with {key} {saved.get(key)!r}, and the config has "
            f"{given[key]!r}. Give the same -p settings as for training."
        )


def _model_layout(config: dict[str, Any]) -> dict[str, Any]:
    """What decides which parameters there are."""
    return {
        **{key: config[key] for key in ("dimension", "comparator", "global_emb")},
        "reciprocal": config.get("reciprocal", False),
        "entities": {name: kind["num_partitions"] for name, kind in config["entities"].items()},
        **{f"relations.{i}.operator": r["operator"] for i, r in enumerate(config["relations"])},
    }
