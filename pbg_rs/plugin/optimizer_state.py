"""Adagrad's sums in the form that PBG's own optimisers save, so that either can resume."""

from collections.abc import Sequence

import numpy as np
import torch
from torchbiggraph.checkpoint_manager import deserialize_optim_state, serialize_optim_state

from pbg_rs.storage.stamps import VersionFile


def pack_squares(squares: Sequence[np.ndarray], rate: float) -> bytes:
    state = {i: {"step": torch.ones(()), "sum": torch.tensor(s)} for i, s in enumerate(squares)}
    group = {"lr": rate, "lr_decay": 0, "weight_decay": 0, "eps": 1e-10, "params": list(state)}
    return serialize_optim_state({"state": state, "param_groups": [group]})


def read_squares(file: VersionFile) -> list[np.ndarray]:
    """Empty if the file has no optimiser state."""
    saved = deserialize_optim_state(file.optimizer_state)
    if not saved:
        return []
    return [saved["state"][key]["sum"].numpy() for key in saved["param_groups"][0]["params"]]
