"""ComplEx with N3 on FB15k, in about five minutes on two cores."""

import pbg_rs


def get_torchbiggraph_config():
    return dict(
        dataset="fb15k",
        checkpoint_path="model/fb15k_complex",
        **pbg_rs.one_entity_type("complex_diagonal"),
        dimension=400,
        comparator="dot",
        loss_fn="softmax",
        regularization_coef=0.003,
        num_negatives=2000,
        frequent_negatives=0.5,
        filter_negatives=False,
        batch_size=2000,
        lr=0.2,
        anneal=1,
        num_epochs=50,
    )
