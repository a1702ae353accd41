"""TransH-RS on FB15k, in a few minutes on two cores."""

import pbg_rs


def get_torchbiggraph_config():
    return dict(
        dataset="fb15k",
        checkpoint_path="model/fb15k_transh_rs",
        **pbg_rs.one_entity_type("transh"),
        dimension=400,
        reciprocal=True,
        margin=2.2,
        limit=13,
        limit_weight=0.3,
        constraint_weight=0.1,
        num_negatives=64,
        observed_negatives=0.15,
        adversarial_temperature=2,
        loop_negatives=0.03,
        batch_size=16,
        init_scale=0.01,
        lr=0.06,
        anneal=1,
        num_epochs=180,
    )
