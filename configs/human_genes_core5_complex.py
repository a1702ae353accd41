"""ComplEx with N3 on the 5-core of a graph of human genes."""

import pbg_rs


def get_torchbiggraph_config():
    return dict(
        dataset="human_genes_core5",
        checkpoint_path="model/human_genes_core5_complex",
        **pbg_rs.one_entity_type("complex_diagonal"),
        dimension=800,
        comparator="dot",
        loss_fn="softmax",
        regularization_coef=0.025,
        num_negatives=256,
        frequent_negatives=0.5,
        filter_negatives=False,
        batch_size=256,
        lr=0.3,
        anneal=1,
        num_epochs=20,
    )
