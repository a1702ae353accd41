"""Invented data for the examples, as Arrow tables. Data frames or files would serve as well."""

import numpy as np
import pyarrow as pa


def biomedical_graph(seed: int = 0) -> tuple[pa.Table, list[str]]:
    """Edges and approved drugs. A drug tends to treat the diseases of the pathway that it binds."""
    rng = np.random.default_rng(seed)
    pathways, edges = 30, []

    def some(kind: str, total: int, pathway: int, count: int) -> list[str]:
        members = rng.choice(np.arange(pathway, total, pathways), count, replace=False)
        return [f"{kind}::{number}" for number in members]

    for drug in range(300):
        pathway, name = drug % pathways, f"Drug::{drug}"
        edges += [(name, "binds", gene) for gene in some("Gene", 360, pathway, 4)]
        edges += [(name, "binds", f"Gene::{rng.integers(360)}")]
        edges += [(name, "treats", disease) for disease in some("Disease", 150, pathway, 2)]
    for disease in range(150):
        genes = some("Gene", 360, disease % pathways, 5)
        edges += [(f"Disease::{disease}", "involves", gene) for gene in genes]
    table = pa.table([*zip(*edges, strict=True)], names=["head", "relation", "tail"])
    return table, [f"Drug::{drug}" for drug in range(200)]


def film_likes(seed: int = 0) -> tuple[pa.Table, pa.Table]:
    """Who likes which film, and the films' titles. A user mostly keeps to one of 20 genres."""
    rng = np.random.default_rng(seed)
    users = np.repeat(np.arange(500), 15)
    genres = np.where(rng.random(len(users)) < 0.85, users % 20, rng.integers(20, size=len(users)))
    films = genres + 20 * rng.integers(20, size=len(users))
    titles = [f"Film {film // 20 + 1} of genre {film % 20 + 1}" for film in range(400)]
    return (
        pa.table({"user_id": users, "film_id": films}),
        pa.table({"film_id": np.arange(400), "title": titles}),
    )
