"""ComplEx with N3 on WN18RR."""

import pbg_rs


def get_torchbiggraph_config():
    return dict(
        dataset="wn18rr",
        checkpoint_path="model/wn18rr_complex",
        **pbg_rs.one_entity_type("complex_diagonal"),
        dimension=1000,
        comparator="dot",
        random_operators=True,
        loss_fn="softmax",
        regularization_coef=0.1,
        num_negatives=1000,
        frequent_negatives=0.3,
        filter_negatives=False,
        batch_size=1000,
        lr=0.3,
        anneal=1,
        num_epochs=60,
    )
