"""Reading an export as other programs do, and a model that is defined outside the package."""

import csv
import json
from urllib.parse import unquote

import attrs
import duckdb
import faiss
import numpy as np

from pbg_rs.models.base import Model


def read(folder, entry):
    """A table's names and vectors, by the program that its format is meant for."""
    path = folder / entry["vectors"]
    names = json.loads((folder / entry["names"]).read_text()) if "names" in entry else None
    if path.suffix == ".npy":
        return names, np.load(path)
    if path.suffix == ".faiss":
        return names, faiss.read_index(str(path)).reconstruct_n()
    if path.suffix == ".txt":
        shape, *lines = (line.split(" ") for line in path.read_text().splitlines())
        vectors = np.float32([line[1:] for line in lines])
        assert vectors.shape == tuple(map(int, shape))
        return [unquote(line[0]) for line in lines], vectors
    if path.suffix == ".tsv":
        with path.open(newline="", encoding="utf-8") as file:
            rows = [(row[0], row[1:]) for row in csv.reader(file, delimiter="\t")]
    else:
        rows = duckdb.execute("SELECT name, vector FROM read_parquet(?)", [str(path)]).fetchall()
    return [name for name, _ in rows], np.float32([vector for _, vector in rows])


def read_model(folder):
    """The manifest, the vectors by type and name, and each relation with its parameters."""
    manifest = json.loads((folder / "manifest.json").read_text())
    entities = {
        kind: dict(zip(*read(folder, entry), strict=True))
        for kind, entry in manifest["entities"].items()
    }
    relations = json.loads((folder / manifest["relations"]).read_text())
    for key, entry in manifest["parameters"].items():
        for relation, row in zip(relations, read(folder, entry)[1], strict=True):
            relation[key] = row.reshape(entry["shape"])
    return manifest, entities, relations


@attrs.frozen(kw_only=True, slots=False)
class Scaling(Model):
    name = "scaling"

    def shapes(self):
        return {"scale": (self.dimension,)}

    def left(self, r, h):
        return h * r["scale"]

    def right(self, r, t):
        return t
