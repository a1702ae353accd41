"""ManifoldE's hyperplane on FB15k."""

import pbg_rs


def get_torchbiggraph_config():
    return dict(
        dataset="fb15k",
        checkpoint_path="model/fb15k_manifolde_hyperplane",
        **pbg_rs.one_entity_type("manifolde_hyperplane"),
        dimension=600,
        reciprocal=True,
        max_norm=None,
        margin=0.1,
        limit=0.1,
        limit_weight=0.3,
        constraint_weight=0.003,
        num_negatives=64,
        adversarial_temperature=20,
        loop_negatives=0.01,
        batch_size=8,
        init_scale=0.0015,
        lr=0.055,
        relation_lr=0.005,
        anneal=1,
        num_epochs=50,
    )
