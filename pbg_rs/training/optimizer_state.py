"""Adagrad's sums in the form that PBG's own optimisers save, so that either can resume."""

from collections.abc import Sequence

import numpy as np
import torch
from torchbiggraph.checkpoint_manager import deserialize_optim_state, serialize_optim_state

from pbg_rs.models.relations import RelationModels
from pbg_rs.models.stock import Stock
from pbg_rs.storage.stamps import VersionFile
from pbg_rs.training.tables import SharedParameters


def shared_sums(shared: SharedParameters, layout: RelationModels) -> list[np.ndarray]:
    """Views of Adagrad's sums as they are saved: for PBG's operators, as PBG would."""
    if isinstance(layout.models[0], Stock):
        return list(layout.views(*(table.adagrad_sums for table in shared)).values())
    return [shared.relations.adagrad_sums]


def pack_sums(sums: Sequence[np.ndarray], rate: float) -> bytes:
    state = {i: {"step": torch.ones(()), "sum": torch.tensor(s)} for i, s in enumerate(sums)}
    group = {"lr": rate, "lr_decay": 0, "weight_decay": 0, "eps": 1e-10, "params": list(state)}
    return serialize_optim_state({"state": state, "param_groups": [group]})


def read_sums(file: VersionFile) -> list[np.ndarray]:
    """Empty if the file has no optimiser state."""
    saved = deserialize_optim_state(file.optimizer_state)
    if not saved:
        return []
    return [saved["state"][key]["sum"].numpy() for key in saved["param_groups"][0]["params"]]
