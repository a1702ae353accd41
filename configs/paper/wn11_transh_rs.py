"""TransH-RS on WN11 with the settings of Zhou et al. 2017, Table 7."""

import pbg_rs


def get_torchbiggraph_config():
    return dict(
        dataset="wn11",
        checkpoint_path="model/paper/wn11_transh_rs",
        **pbg_rs.one_entity_type("transh"),
        dimension=100,
        comparator="l1",
        margin=10,
        limit=7,
        limit_weight=1,
        constraint_weight=0.0625,
        num_negatives=1,
        sampling="bern",
        adversarial_temperature=0,
        loop_negatives=0,
        optimizer="sgd",
        lr=0.01,
        anneal=1,  # not the paper's: at a constant rate the loss stays above that of noise
        batch_size=32,
        num_epochs=500,
    )
