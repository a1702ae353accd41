"""ManifoldE's sphere on WN11, for `pbg-rs classify`."""

import pbg_rs


def get_torchbiggraph_config():
    return dict(
        dataset="wn11",
        checkpoint_path="model/wn11_manifolde_sphere",
        **pbg_rs.one_entity_type("manifolde_sphere"),
        dimension=100,
        reciprocal=True,
        margin=10,
        limit=5,
        limit_weight=0.25,
        num_negatives=8,
        adversarial_temperature=0,
        loop_negatives=0,
        batch_size=8,
        lr=0.3,
        relation_lr=0.006,
        anneal=1,
        num_epochs=100,
    )
