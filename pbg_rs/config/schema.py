"""PBG's config schema, with our keys."""

from typing import Any

import attr
from attr.validators import optional
from torchbiggraph.config import ConfigSchema as StockConfig
from torchbiggraph.schema import non_negative, positive, schema

from pbg_rs.models import MODELS, options_of
from pbg_rs.storage.graph import MAX_PARTITIONS

INIT_VECTORS = "init_vectors"  # in `freeze`: the entities that this key starts

_SHARE = [non_negative, attr.validators.le(1)]


def _key(default: Any, help: str, validator: Any = None, **more: Any) -> Any:
    return attr.ib(default=default, validator=validator, metadata={"help": help}, **more)


def _one_of(*choices: str) -> Any:
    def check(_: object, field: attr.Attribute, value: str) -> None:
        if value not in choices:
            raise ValueError(f"{field.name} must be {' or '.join(choices)}, got {value!r}")

    return check


def _model_keys() -> dict[str, Any]:
    """Each model's options; None for a config of another model."""
    options = {key: field for model in MODELS.values() for key, field in options_of(model).items()}
    keys = {}
    for key, field in options.items():
        owners = ", ".join(name for name, model in MODELS.items() if key in options_of(model))
        help = f"({owners}) {field.metadata['help']} Default: {field.default}."
        keys[key] = _key(None, help, type=field.type | None)  # type: ignore[operator]
    return keys


_WithModelKeys: Any = attr.make_class(
    "_WithModelKeys", _model_keys(), bases=(StockConfig,), kw_only=True, slots=True, frozen=True
)


@schema
class Config(_WithModelKeys):
    """A key's default here switches it off; `defaults.py` has the values that our models get."""

    limit: float | None = _key(
        None,
        "γ2, with ranking_limit or softmax: a true triple is penalised for its distance beyond it.",
    )
    limit_weight: float | None = _key(
        None,
        "λ, the limit term's weight. 0 leaves the plain loss.",
        optional(non_negative),
    )
    softmax_scale: float = _key(1.0, "What softmax multiplies the scores by.", positive)
    regularization_coef: float = _key(
        0.0, "The weight of N3, the cubed magnitudes in each edge's vectors.", non_negative
    )
    reciprocal: bool = _key(
        False,
        "Give each relation one set of parameters to rank tails and another to rank heads. PBG's "
        "dynamic operators always have both.",
    )
    random_operators: bool = _key(
        False,
        "Start PBG's diagonal and complex operators at random, and not as the identity. It suits "
        "symmetric relations.",
    )
    mix_relations: bool = _key(
        True,
        "Let a batch mix relations, if the model is reciprocal and does not transform candidates.",
    )
    num_negatives: int = _key(
        0,
        "Negatives for each edge: both sides together, or for each side if the model is "
        "reciprocal. 0 leaves them to PBG's num_batch_negs and num_uniform_negs.",
        non_negative,
    )
    sampling: str = _key(
        "unif",
        "Which side a negative replaces: either with equal odds (unif), or more often the side "
        "where the relation has fewer answers (bern).",
        _one_of("unif", "bern"),
    )
    filter_negatives: bool = _key(False, "Leave out negatives that are training edges.")
    observed_negatives: float = _key(
        0.0,
        "The share of negatives drawn evenly from the entities on that side of the relation's "
        "edges, rather than from all entities. It suits triple classification.",
        _SHARE,
    )
    frequent_negatives: float = _key(
        0.0,
        "The share of negatives drawn by how often they stand on that side of the batch's "
        "relations.",
        _SHARE,
    )
    loop_negatives: float = _key(
        0.0,
        "The share of batches in which (h, r, t) also gets the negative (h, r, h) or (t, r, t). "
        "Without these, an entity is often its own best answer.",
        _SHARE,
    )
    adversarial_temperature: float = _key(
        0.0,
        "Weight an edge's negatives by softmax(temperature × score). 0 weights them equally.",
        non_negative,
    )
    constraint_weight: float = _key(
        0.0,
        "C, the weight of the soft constraints: TransH's orthogonality, and, if max_norm is None, "
        "‖e‖ ≤ 1.",
        non_negative,
    )
    optimizer: str = _key("adagrad", "adagrad or sgd.", _one_of("adagrad", "sgd"))
    anneal: float = _key(
        0.0,
        "The last share of the epochs, over which the learning rates fall linearly towards 0.",
        _SHARE,
    )
    fused: bool = _key(True, "Train on compiled kernels where possible; if false, by autograd.")
    approximate: bool = _key(
        True,
        "Let the kernels take short cuts: sample small gradients, filter only the negatives that "
        "have one, and score large pools in bfloat16.",
    )
    init_vectors: str | None = _key(
        None, "A file of names and vectors, from which those entities start."
    )
    freeze: list[str] = _key(
        attr.Factory(list),
        f"Entity types that training must not change. The word {INIT_VECTORS} stands for the "
        "entities in that file.",
    )
    seed: int = _key(
        0,
        "With workers=1 and equal dealt_partitions, equal seeds give equal checkpoints.",
        non_negative,
    )
    dataset: str | None = _key(
        None,
        "A benchmark graph to import when training starts. It supplies entity_path and edge_paths.",
    )
    dealt_partitions: int | None = _key(
        None,
        "Into how many partitions each pass deals the entities of a partitioned graph. Two are in "
        "memory at a time, and N machines need 2N to be all busy. Default: the fewest that suit "
        "the memory and the machines.",
        optional([positive, attr.validators.le(MAX_PARTITIONS)]),
    )
    checkpoint_seconds: float | None = _key(
        None,
        "The least time between checkpoints. The first and the last pass are always saved. "
        "Default: 5, or 20 times as long as a save takes.",
        optional(non_negative),
    )
    validate_every: int | None = _key(
        None,
        "Measure filtered MRR on the valid split every so many epochs, and keep the best "
        "checkpoint rather than the last.",
        optional(positive),
    )
    validation_edges: int = _key(2000, "How many valid edges each validation ranks.", positive)
    patience: int | None = _key(
        None, "Stop after this many validations without a better MRR.", optional(positive)
    )
    tensorboard: bool = _key(
        False, "Also log each epoch's figures for TensorBoard, in the checkpoint's tensorboard/."
    )
    timeout: float = _key(
        300.0, "Seconds that ranks wait for a silent rank before they give up.", positive
    )

    def split(self) -> tuple[dict[str, Any], dict[str, Any]]:
        """The values of PBG's keys, and those of ours."""
        values = self.to_dict()
        return {key: values.pop(key) for key in attr.fields_dict(StockConfig)}, values

    def changed(self, **changes: Any) -> Config:
        return attr.evolve(self, **changes)  # type: ignore[misc]

    def __getitem__(self, key: str) -> Any:
        """`torchbiggraph_config` subscripts the config."""
        return self.to_dict()[key]

    @property
    def partitions(self) -> int:
        """How many the graph is stored in."""
        return max(entity.num_partitions for entity in self.entities.values())

    @property
    def operator(self) -> str | None:
        """The name of our model, or None if the relations use PBG's own operators."""
        return next((r.operator for r in self.relations if r.operator in MODELS), None)


DEFAULTS: dict[str, Any] = {field.name: field.default for field in attr.fields(Config)}
DEFAULTS["freeze"] = []
