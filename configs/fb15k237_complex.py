"""ComplEx with N3 on FB15k-237."""

import pbg_rs


def get_torchbiggraph_config():
    return dict(
        dataset="fb15k237",
        checkpoint_path="model/fb15k237_complex",
        **pbg_rs.one_entity_type("complex_diagonal"),
        dimension=1000,
        comparator="dot",
        loss_fn="softmax",
        regularization_coef=0.05,
        num_negatives=512,
        frequent_negatives=0.5,
        filter_negatives=False,
        batch_size=512,
        lr=0.2,
        anneal=1,
        num_epochs=30,
    )
