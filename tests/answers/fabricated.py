"""Checkpoints with chosen values, written in PBG's formats without training."""

import itertools
import json
from dataclasses import dataclass, field
from functools import cached_property

import attrs
import h5py
import numpy as np
from formulas import FORMULAS
from support import DIMENSION

from pbg_rs.models import build_model

# Each is a model's name and its config keys.
VARIANTS = {
    "transe": ("transe", {"comparator": "squared_l2"}),
    "transh": ("transh", {"comparator": "l1"}),
    "transr": ("transr", {"comparator": "squared_l2"}),
    "transd": ("transd", {"comparator": "l1"}),
    "sphere": ("manifolde_sphere", {"comparator": "squared_l2", "kernel": "linear"}),
    "kernel_sphere": (
        "manifolde_sphere",
        {"comparator": "squared_l2", "kernel": "gaussian", "residual": "squared"},
    ),
    "hyperplane": ("manifolde_hyperplane", {"comparator": "dot", "kernel": "polynomial"}),
    "ksr": ("ksr", {"comparator": "l1", "categories": 5}),
}


@dataclass
class World:
    """A model and its graph, held by name, to be written with any partitioning."""

    operator: str
    options: dict
    entities: dict  # type -> name -> vector
    relations: list  # (name, head type, tail type, parameters)
    edges: list = field(default_factory=list)  # (head, place of the relation, tail)

    @cached_property
    def model(self):
        return build_model(self.operator, {"dimension": DIMENSION, **self.options})

    def score(self, head, relation, tail):
        """By the paper's formula, in float64."""
        _, head_type, tail_type, parameters = self.relations[relation]
        h, t = self.entities[head_type][head], self.entities[tail_type][tail]
        formula, options = FORMULAS[self.operator], attrs.asdict(self.model)
        return float(formula(options, parameters, np.float64(h), np.float64(t)))

    def write(self, folder, partitions=1, version=1):
        """Returns the checkpoint. Each partitioning deals the names out in another order."""
        graph, checkpoint = folder / "graph", folder / "model"
        for path in (graph / "train", checkpoint):
            path.mkdir(parents=True, exist_ok=True)
        homes = {}
        for kind, vectors in self.entities.items():
            order = np.random.default_rng(partitions).permutation(np.array(list(vectors), object))
            for part, names in enumerate(np.array_split(order, partitions)):
                homes |= {(kind, name): (part, place) for place, name in enumerate(names)}
                (graph / f"entity_count_{kind}_{part}.txt").write_text(str(len(names)))
                (graph / f"entity_names_{kind}_{part}.json").write_text(json.dumps(list(names)))
                rows = np.float32([vectors[name] for name in names]).reshape(-1, DIMENSION)
                _write(checkpoint / f"embeddings_{kind}_{part}.v{version}.h5", {"embeddings": rows})

        buckets = {bucket: [] for bucket in itertools.product(range(partitions), repeat=2)}
        for head, relation, tail in self.edges:
            _, head_type, tail_type, _ = self.relations[relation]
            (row, lhs), (column, rhs) = homes[head_type, head], homes[tail_type, tail]
            buckets[row, column].append((lhs, relation, rhs))
        for (row, column), edges in buckets.items():
            columns = zip(("lhs", "rel", "rhs"), np.int64(edges).reshape(-1, 3).T, strict=True)
            _write(graph / "train" / f"edges_{row}_{column}.h5", dict(columns))

        parameters = {
            f"model/relations/{number}/operator/rhs/{key}": value
            for number, (*_, held) in enumerate(self.relations)
            for key, value in held.items()
        }
        if self.model.reciprocal:  # the second set has the same values, in reverse
            parameters |= {k.replace("/rhs/", "/lhs/"): np.flip(v) for k, v in parameters.items()}
        _write(checkpoint / f"model.v{version}.h5", parameters)
        config = {
            "entity_path": str(graph),
            "edge_paths": [str(graph / "train")],
            "checkpoint_path": str(checkpoint),
            "dimension": DIMENSION,
            "entities": {kind: {"num_partitions": partitions} for kind in self.entities},
            "relations": [
                {"name": name, "lhs": lhs, "rhs": rhs, "operator": self.operator}
                for name, lhs, rhs, _ in self.relations
            ],
            **self.options,
        }
        (checkpoint / "config.json").write_text(json.dumps(config))
        (checkpoint / "checkpoint_version.txt").write_text(str(version))
        return checkpoint


def random_world(variant="transh", names=None, relations=None, edges=150, seed=0, options=None):
    """By default, 60 entities e0, e1, ... of one type, and the relations r0, r1 and r2."""
    rng = np.random.default_rng(seed)
    operator, keys = VARIANTS.get(variant, (variant, {}))
    world = World(operator, options or keys, {}, [])
    model = world.model
    for kind, its_names in (names or {"all": [f"e{i}" for i in range(60)]}).items():
        noise = rng.normal(0, 0.2, (len(its_names), DIMENSION))
        vectors = np.float32(model.constrain_entities(noise))
        world.entities[kind] = dict(zip(its_names, vectors, strict=True))
    for relation in relations or [(f"r{i}", "all", "all") for i in range(3)]:
        packed = np.float32(rng.normal(0, 0.2, (1, model.parameter_count)))
        model.constrain_packed(packed)
        world.relations.append((*relation, model.unpack(packed[0])))
    listed = {kind: list(vectors) for kind, vectors in world.entities.items()}
    for relation in rng.integers(len(world.relations), size=edges).tolist():
        ends = [listed[kind] for kind in world.relations[relation][1:3]]
        head, tail = (names[rng.integers(len(names))] for names in ends)
        world.edges.append((head, relation, tail))
    return world


def typed_world():
    """`treats` joins two pairs of types, and the name 7 belongs to a drug and to a gene."""
    names = {
        "drug": ["7", *(f"drug{i}" for i in range(9))],
        "gene": ["7", *(f"gene{i}" for i in range(14))],
        "illness": [f"illness{i}" for i in range(12)],
    }
    relations = [
        ("treats", "drug", "illness"),
        ("binds", "drug", "gene"),
        ("treats", "drug", "gene"),
        ("treats", "gene", "illness"),
    ]
    return random_world("transh", names, relations, edges=60)


def _write(path, datasets):
    with h5py.File(path, "w") as file:
        file.attrs["format_version"] = 1
        for name, values in datasets.items():
            file[name] = values
