"""What a config's keys ask training to minimise, and the step that does so."""

from collections.abc import Mapping
from functools import cached_property
from typing import Any

import numpy as np

from pbg_rs.models.losses import LOSSES
from pbg_rs.models.losses.base import Loss
from pbg_rs.models.relations import RelationModels
from pbg_rs.sides import LHS, RHS
from pbg_rs.training.steps.base import Step
from pbg_rs.training.steps.fused import FusedStep
from pbg_rs.training.tables import SharedParameters

# Our own settings do no worse for the noise of a high floor. PBG's were chosen without it.
_GRADIENT_FLOOR, _GRADIENT_FLOOR_FOR_PBG = 1 / 8, 1 / 512


class Objective:
    def __init__(self, config: Mapping[str, Any], layout: RelationModels) -> None:
        self.config, self.layout = config, layout
        is_disabled = {RHS: config["disable_rhs_negs"], LHS: config["disable_lhs_negs"]}
        self.ranked_sides = [side for side in is_disabled if not is_disabled[side]]

    @property
    def sides(self) -> list[int | None]:
        """The side that is corrupted in each of the batches that meet an edge. None is both."""
        at_once = self.config["num_negatives"] and not self.layout.is_reciprocal
        return [None] if at_once else [*self.ranked_sides]

    @cached_property
    def loss(self) -> Loss:
        config, kind = self.config, LOSSES[self.config["loss_fn"]]
        floor = _GRADIENT_FLOOR if config["num_negatives"] else _GRADIENT_FLOOR_FOR_PBG
        return kind(
            directions=len(self.sides),
            follows_pbg=not config["num_negatives"],
            floor=floor if config["approximate"] else 0,
            **{key: config[key] for key in kind.config_keys()},
        )

    @property
    def autograd_reason(self) -> str | None:
        """Why the fused kernels cannot run; None if they can."""
        if any(model.fused is None for model in self.layout.models):
            return "this model, comparator or bias has no fused kernel"
        if self.loss.fused is None:
            return f"the {self.loss.name} loss has no fused kernel"
        return None if self.config["fused"] else "fused is false"

    def step(self, shared: SharedParameters) -> Step:
        config, count = self.config, self.layout.count
        weights = np.array([r.get("weight", 1) for r in config["relations"]], np.float32)
        fields: dict[str, Any] = {
            "models": [self.layout.model(relation) for relation in range(count)],
            "relation_weights": np.resize(weights, count),
            "shared": shared,
            "loss": self.loss,
            **{key: config[key] for key in ("constraint_weight", "regularization_coef")},
            "optimizer": config["optimizer"],
        }
        if self.autograd_reason is None:
            return FusedStep(**fields, allows_bfloat16=config["approximate"])
        from pbg_rs.training.steps.torch import TorchStep  # fitting new entities needs no torch

        return TorchStep(**fields)
