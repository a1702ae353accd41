"""TransH-RS on FB15k, in a few minutes on two cores."""

import pbg_rs


def get_torchbiggraph_config():
    return dict(
        dataset="fb15k",
        checkpoint_path="model/fb15k_transh_rs",
        **pbg_rs.one_entity_type("transh"),
        dimension=800,
        reciprocal=True,
        margin=3.1,
        limit=18.4,
        limit_weight=0.3,
        constraint_weight=0.1,
        num_negatives=32,
        adversarial_temperature=1.4,
        loop_negatives=0.015,
        batch_size=4,
        init_scale=0.01,
        lr=0.042,
        anneal=1,
        num_epochs=110,
    )
