"""A model, a metric and a loss from outside the package, all in this file."""

import attrs
import pytest
from support import LEARNED, hits_at_10, settings, train

import pbg_rs
from pbg_rs import models
from pbg_rs.models import losses, metrics
from pbg_rs.models.base import Model


@attrs.frozen(kw_only=True, slots=False)
class Scaled(Model):
    name = "scaled"
    formula = "-metric(h * scale + shift, t)"

    def shapes(self):
        return {"scale": (self.dimension,), "shift": (self.dimension,)}

    def left(self, r, h):
        return h * r["scale"] + r["shift"]

    def right(self, r, t):
        return t

    def initial_relations(self, noise):
        return {"scale": 1}


class Cubic(metrics.Metric):
    name, formula = "cubic", "sum(abs(a - b)**3)"

    def pairs(self, a, b):
        return (abs(a - b) ** 3).sum(-1)


@attrs.frozen(kw_only=True)
class SquaredHinge(losses.Loss):
    name = "squared_hinge"

    margin: float

    def __call__(self, positive, negatives, corrections):
        return (self.margin - positive[:, None] + negatives).relu().square().mean(1)


@pytest.fixture(autouse=True)
def registered():
    models.register(Scaled), metrics.register(Cubic), losses.register(SquaredHinge)
    yield
    del models.MODELS["scaled"], metrics.METRICS["cubic"], losses.LOSSES["squared_hinge"]


def test_a_model_from_one_class_trains_evaluates_and_exports(graph, tmp_path):
    checkpoint = train(settings(graph, tmp_path / "model", "scaled", num_epochs=20))
    assert hits_at_10(checkpoint) > LEARNED
    pbg_rs.load(checkpoint).export(tmp_path / "export", "npy")
    assert Scaled.formula in (tmp_path / "export" / "manifest.json").read_text()


def test_a_metric_from_one_class_trains_evaluates_and_exports(graph, tmp_path):
    keys = {"comparator": "cubic", "batch_size": 64, "margin": 0.2, "limit": 0.3}
    checkpoint = train(settings(graph, tmp_path / "model", num_epochs=20, **keys))
    assert hits_at_10(checkpoint) > LEARNED
    pbg_rs.load(checkpoint).export(tmp_path / "export", "npy", relation="r0")
    assert Cubic.formula in (tmp_path / "export" / "manifest.json").read_text()


def test_a_loss_from_one_class_trains_and_owns_its_keys(graph, tmp_path):
    values = settings(graph, tmp_path, loss_fn="squared_hinge", num_epochs=20)
    assert hits_at_10(train(values)) > LEARNED
    with pytest.raises(pbg_rs.UserError, match="limit has no effect with loss_fn 'squared_hinge'"):
        train(values | {"limit": 1})
