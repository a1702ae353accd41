"""Written by `pbg-rs import`. Edit it freely, and train with: torchbiggraph_train config.py"""

import pbg_rs

HERE = pbg_rs.folder_of(__file__)


def get_torchbiggraph_config():
    return {
        "entity_path": str(HERE / "graph"),
        "edge_paths": [str(HERE / "graph" / "train")],
        "checkpoint_path": str(HERE / "model"),
        "dimension": 100,
        "num_epochs": 200,
        "anneal": 1,
        "sampling": "bern",
        "seed": 0,
        "dynamic_relations": True,
        "entities": {
            "all": {"num_partitions": 2},
        },
        "relations": [
            {"name": "all_edges", "lhs": "all", "rhs": "all", "operator": "transh"},
        ],
    }
