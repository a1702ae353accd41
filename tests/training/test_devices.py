"""Training and ranking on a GPU, against the CPU. Without one, the ranking code runs on cpu:0."""

import numpy as np
import pytest
import torch
from support import settings, stored_arrays, train

import pbg_rs
from pbg_rs import UserError
from pbg_rs.inference import gpu
from pbg_rs.models import MODELS

DEVICE = "cuda" if torch.cuda.is_available() else "cpu:0"
needs_gpu = pytest.mark.skipif(DEVICE != "cuda", reason="there is no GPU")


@needs_gpu
@pytest.mark.parametrize("operator", [*MODELS, "complex_diagonal"])
def test_a_run_on_the_gpu_follows_the_cpus(partitioned_graph, tmp_path, operator):
    keys = {
        "loss_fn": "softmax",
        "num_negatives": 16,
        "batch_size": 32,
        "regularization_coef": 0.01,
    }
    keys |= {"optimizer": "sgd", "lr": 1e-4, "init_scale": 0.2, "fused": False, "reciprocal": True}
    start, cpu, cuda = (
        stored_arrays(train(settings(partitioned_graph, tmp_path / name, operator, **keys | more)))
        for name, more in {"start": {"lr": 0}, "cpu": {}, "cuda": {"device": "cuda"}}.items()
    )
    for name, values in cpu.items():
        assert np.linalg.norm(cuda[name] - values) < 0.05 * np.linalg.norm(start[name] - values)


@pytest.mark.parametrize("keys", [{"reciprocal": True}, {"operator": "ksr"}], ids=str)
@pytest.mark.parametrize("candidates", [None, 50])
def test_ranks_by_torch_are_the_kernels(partitioned_graph, tmp_path, monkeypatch, keys, candidates):
    model = pbg_rs.load(train(settings(partitioned_graph, tmp_path, **keys)))
    monkeypatch.setattr(gpu, "_BLOCK_VALUES", 400)
    ours, theirs = (model.evaluate(candidates=candidates, device=d) for d in ("cpu", DEVICE))
    for kind in ("raw", "filtered"):
        assert theirs[kind] == pytest.approx(ours[kind], rel=1e-3)


def test_equal_vectors_tie_by_torch_too(graph, tmp_path):
    (tmp_path / "same").write_text("".join(f"e{i}{' 0.1' * 20}\n" for i in range(120)))
    keys = {"init_vectors": str(tmp_path / "same"), "lr": 0, "comparator": "squared_l2"}
    model = pbg_rs.load(train(settings(graph, tmp_path / "model", fused=False, **keys)))
    assert model.evaluate(device=DEVICE)["raw"]["mean_rank"] == 60.5


def test_a_device_that_is_not_there_is_refused(graph, tmp_path):
    with pytest.raises(UserError, match="'cuda:99' cannot be used"):
        train(settings(graph, tmp_path / "model", device="cuda:99"))
    assert not list(tmp_path.rglob("*.h5"))
