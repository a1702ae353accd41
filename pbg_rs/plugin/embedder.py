"""Our models as PBG's torch module, for its evaluators. Training does not use it.

PBG's operators see one side each, and its comparators never see the relation. So here the whole
score is the comparator's, and the operators only hold the parameters.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
import torch
import torchbiggraph.model
from torch import Tensor, nn
from torchbiggraph.batching import process_in_batches
from torchbiggraph.checkpoint_manager import model_state_dict_public_to_private
from torchbiggraph.edgelist import EdgeList
from torchbiggraph.entitylist import EntityList
from torchbiggraph.model import COMPARATORS, AbstractComparator, MultiRelationEmbedder, Scores
from torchbiggraph.stats import Stats
from torchbiggraph.train import TrainingRankingEvaluator
from torchbiggraph.types import Side

from pbg_rs.config.schema import Config
from pbg_rs.inference.trained import group_by
from pbg_rs.models.base import Model, Parameters
from pbg_rs.models.relations import RelationModels
from pbg_rs.sides import LHS, RHS
from pbg_rs.storage.edges import Edges
from pbg_rs.storage.graph import Graph, local_path
from pbg_rs.training.init import initial_shared_parameters
from pbg_rs.training.loop import Evaluate
from pbg_rs.training.run import Run
from pbg_rs.training.tables import SharedParameters, Table


def make_model(stock: Callable, config: Config) -> MultiRelationEmbedder:
    is_pbgs = config.operator is None and config.comparator in COMPARATORS.registry
    if is_pbgs and (config.dynamic_relations or not config.reciprocal):
        return stock(config)
    values = config.to_dict()
    count = len(Graph(local_path(config.entity_path), values).relations)
    return Embedder(config, RelationModels(values, count))


def evaluate_with_pbg(run: Run, evaluator: Any) -> Evaluate:
    """PBG's figures for the edges that `eval_fraction` withholds."""
    config, module = run.config, torchbiggraph.model.make_model(run.config)
    sampled = config.eval_num_batch_negs, config.eval_num_uniform_negs
    evaluator = evaluator or TrainingRankingEvaluator(*sampled)
    chunk_size = max(config.eval_num_batch_negs, 1)
    batch_size = -(-config.batch_size // chunk_size) * chunk_size

    def evaluate(
        edges: Edges, shared: SharedParameters, tables: list[Table], runs: np.ndarray
    ) -> Stats | None:
        if not edges.size:
            return None
        named = {name: torch.from_numpy(view) for name, view in shared.named(run.layout).items()}
        module.load_state_dict(model_state_dict_public_to_private(named), strict=False)
        edges = Edges(*np.array(edges, np.int64))
        # A type that stands on both sides has the same rows on each, so one copy serves.
        sides = {type_id: side for side in (LHS, RHS) for type_id in run.graph.types_on[side]}
        held = {t: _partition(tables[t].values, runs[side, t]) for t, side in sides.items()}
        for side, ids in ((LHS, edges.lhs), (RHS, edges.rhs)):
            for type_id in run.graph.types_on[side]:
                rows, partition = held[type_id]
                module.set_embeddings(list(config.entities)[type_id], partition, Side(side))
                is_of_type = run.graph.type_ids[side][edges.rel] == type_id
                ids[is_of_type] = np.searchsorted(rows, ids[is_of_type])
        lhs, rel, rhs = map(torch.from_numpy, edges)
        listed = EdgeList(EntityList.from_tensor(lhs), EntityList.from_tensor(rhs), rel)
        with torch.random.fork_rng(devices=[]):
            torch.manual_seed(config.seed)
            stats = process_in_batches(batch_size, module, evaluator, listed)
        for embeddings in (module.lhs_embs, module.rhs_embs):
            embeddings.clear()  # or the copies would stay while the bucket trains
        return stats.average()

    module.max_norm = None  # PBG would cap our tables in place, frozen rows too
    return evaluate


def _partition(values: np.ndarray, runs: np.ndarray) -> tuple[np.ndarray, nn.Parameter]:
    """Its rows, and a table of them alone: PBG draws negatives from a whole table."""
    rows = np.concatenate([first + np.arange(length) for first, length in sorted(runs.tolist())])
    table = values if len(rows) == len(values) else values[rows]
    return rows, nn.Parameter(torch.from_numpy(table))


class Embedder(MultiRelationEmbedder):
    def __init__(self, config: Config, layout: RelationModels) -> None:
        holders = [[nn.Module() for _ in config.relations] for _ in (LHS, RHS)]
        super().__init__(
            config.dimension,
            config.relations,
            config.entities,
            num_batch_negs=config.num_batch_negs,
            num_uniform_negs=config.num_uniform_negs,
            disable_lhs_negs=config.disable_lhs_negs,
            disable_rhs_negs=config.disable_rhs_negs,
            lhs_operators=holders[LHS],
            rhs_operators=holders[RHS],
            comparator=None,
            global_emb=config.global_emb,
            num_dynamic_rels=layout.count if config.dynamic_relations else 0,
        )
        self._layout = layout
        named = initial_shared_parameters(layout, config.init_scale, config.seed).named(layout)
        self._private = dict(zip(named, model_state_dict_public_to_private(named), strict=True))
        for public, private in self._private.items():
            owner, _, name = private.rpartition(".")
            parameter = nn.Parameter(torch.tensor(named[public]))
            self.get_submodule(owner).register_parameter(name, parameter)

    def forward(self, edges: EdgeList) -> Scores:
        groups = list(group_by(edges.get_relation_type_as_vector().numpy()))
        # PBG pads each group to num_batch_negs edges, and would score all that padding.
        batch_negs = min(self.num_batch_negs, max(len(rows) for _, rows in groups))
        parts = [self._score(edges[torch.from_numpy(rows)], i, batch_negs) for i, rows in groups]
        order = torch.from_numpy(np.argsort(np.concatenate([rows for _, rows in groups])))
        return Scores(*(torch.cat(column)[order] for column in zip(*parts, strict=True)))

    def _score(self, edges: EdgeList, index: int, batch_negs: int) -> Scores:
        """PBG's own sampling and masking, for edges of one relation."""
        relation = self.relations[0 if self.num_dynamic_rels else index]
        has_negatives = batch_negs or self.num_uniform_negs or relation.all_negs
        stored = {public: self.get_parameter(private) for public, private in self._private.items()}
        sides = []
        for side in (LHS, RHS):
            r = self._layout.parameters(stored, index, side)
            single = MultiRelationEmbedder(
                self.dim,
                [relation],
                self.entities,
                num_batch_negs=batch_negs if has_negatives else 1,
                num_uniform_negs=self.num_uniform_negs,
                disable_lhs_negs=side != LHS or self.disable_lhs_negs,
                disable_rhs_negs=side != RHS or self.disable_rhs_negs,
                lhs_operators=[None],
                rhs_operators=[None],
                comparator=_RelationComparator(self._layout.model(index), r, side),
            )
            single.lhs_embs, single.rhs_embs = self.lhs_embs, self.rhs_embs
            sides.append(single(EdgeList(edges.lhs, edges.rhs, torch.tensor(0))))
        return Scores(
            sides[LHS].lhs_pos, sides[RHS].rhs_pos, sides[LHS].lhs_neg, sides[RHS].rhs_neg
        )


class _RelationComparator(AbstractComparator):
    def __init__(self, model: Model, r: Parameters, side: int) -> None:
        super().__init__()
        self.model, self.r, self.side = model, r, side

    def prepare(self, embs: Tensor) -> Tensor:
        return embs

    def forward(self, *vectors: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """Given the edges' heads and tails, and then the pools of heads and of tails."""
        model, r, side = self.model, self.r, self.side
        # PBG pads its last chunk with zero vectors, at which a score may have no gradient.
        vectors = tuple(torch.where(x.any(-1, keepdim=True), x, 1) for x in vectors)
        role = RHS if model.reciprocal else side  # that of the ranked side in the model's formula
        kept = model.project(r, 1 - role, vectors[1 - side])
        own = model.project(r, role, vectors[side])
        positive = model.compare(r, *((kept, own) if role == RHS else (own, kept)))
        pools = model.project(r, role, vectors[2 + side])
        ranked = model.compare_all(r, role, kept, pools).unflatten(0, positive.shape)
        empty = ranked[..., :0]
        return (positive, ranked, empty) if side == LHS else (positive, empty, ranked)
