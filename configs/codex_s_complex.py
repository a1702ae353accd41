"""ComplEx with N3 on CoDEx-S."""

import pbg_rs


def get_torchbiggraph_config():
    return dict(
        dataset="codex_s",
        checkpoint_path="model/codex_s_complex",
        **pbg_rs.one_entity_type("complex_diagonal"),
        dimension=1000,
        comparator="dot",
        random_operators=True,
        loss_fn="softmax",
        regularization_coef=0.015,
        num_negatives=256,
        frequent_negatives=0.5,
        filter_negatives=False,
        batch_size=256,
        lr=0.3,
        anneal=1,
        num_epochs=80,
    )
