"""Which model each relation has, and under which names a checkpoint keeps its parameters."""

import functools
from collections.abc import Mapping
from typing import Any

import numpy as np

from pbg_rs.models import build_model
from pbg_rs.models.base import Model, Parameters
from pbg_rs.models.stock import GLOBAL_EMBEDDINGS, Stock
from pbg_rs.sides import LHS, RHS, SIDE_NAMES

_PLURAL_IF_DYNAMIC = ("diagonal", "translation", "linear_transformation")  # in PBG's operators


class RelationModels:
    """A reciprocal model has two sets of parameters. As in PBG, the `lhs` operator's serve queries
    that give the head, and the `rhs` operator's those that give the tail, with the ends swapped.
    Any other model has only the `rhs` operator's.

    In training they are one table: a row for each relation, and if the model is reciprocal as many
    again for the reversed edges.
    """

    def __init__(self, config: Mapping[str, Any], count: int) -> None:
        build = functools.cache(lambda operator: build_model(operator, config))
        self._declared, self._types = config["relations"], list(config["entities"])
        self._is_dynamic: bool = config.get("dynamic_relations", False)
        self.count = count
        # One for each relation that the config lists. Only PBG's operators may differ.
        self.models: list[Model] = [build(relation["operator"]) for relation in self._declared]
        self.is_reciprocal = self.models[0].reciprocal

    def model(self, relation: int) -> Model:
        return self.models[0 if self._is_dynamic else relation]

    @property
    def side_of_one_set(self) -> int:
        """If the model is not reciprocal: the side for which a reciprocal one could use its
        parameters. PBG's operators transform the tail, as for a query that gives it."""
        return LHS if isinstance(self.models[0], Stock) else RHS

    @property
    def table_shape(self) -> tuple[int, int]:
        width = max(model.own_parameter_count for model in self.models)
        return self.count * (1 + self.is_reciprocal), width

    @property
    def globals_shape(self) -> tuple[int, int]:
        model = self.models[0]
        has_globals = model.own_parameter_count < model.parameter_count
        return len(self._types) * has_globals, model.dimension

    def parameters(self, stored: Parameters, relation: int, side: int) -> dict[str, np.ndarray]:
        """From a checkpoint's arrays, those that rank the entities on `side` of a relation."""
        index = 0 if self._is_dynamic else relation
        owner = 1 - side if self.is_reciprocal else RHS
        arrays = {name: stored[path] for name, path in self._paths(index, owner).items()}
        return (
            {name: all_[relation, ...] for name, all_ in arrays.items()}
            if self._is_dynamic
            else arrays
        )

    def views(self, table: np.ndarray, global_embeddings: np.ndarray) -> dict[str, np.ndarray]:
        """Training's arrays under a checkpoint's names, in the order of PBG's optimiser."""
        views: dict[str, np.ndarray] = {}
        owners = (LHS, RHS) if self.is_reciprocal else (RHS,)
        for owner, rows in zip(owners, np.split(table, len(owners)), strict=True):
            for index, model in enumerate(self.models):
                own = model.unpack(rows if self._is_dynamic else rows[index], own_only=True)
                paths = self._paths(index, owner)
                views |= {paths[name]: view for name, view in own.items()}
        return views | dict(zip(map(_global_path, self._types), global_embeddings, strict=False))

    def _paths(self, index: int, owner: int) -> dict[str, str]:
        model, paths = self.models[index], {}
        for name in model.shapes():
            is_plural = self._is_dynamic and isinstance(model, Stock) and name in _PLURAL_IF_DYNAMIC
            paths[name] = f"relations/{index}/operator/{SIDE_NAMES[owner]}/{name}{'s' * is_plural}"
            if name in GLOBAL_EMBEDDINGS:
                side = SIDE_NAMES[GLOBAL_EMBEDDINGS.index(name)]
                paths[name] = _global_path(self._declared[index][side])
        return paths


def _global_path(entity_type: str) -> str:
    return f"entities/{entity_type}/global_embedding"
