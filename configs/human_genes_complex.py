"""ComplEx with N3 on a graph of human genes, 910,000 entities in 16 partitions.

On two ranks:  pbg-rs launch configs/human_genes_complex.py --machines 2
"""

import pbg_rs


def get_torchbiggraph_config():
    return dict(
        dataset="human_genes",
        checkpoint_path="model/human_genes_complex",
        **pbg_rs.one_entity_type("complex_diagonal", partitions=16),
        dimension=800,
        comparator="dot",
        random_operators=True,
        loss_fn="softmax",
        regularization_coef=0.02,
        num_negatives=256,
        frequent_negatives=0.5,
        filter_negatives=False,
        batch_size=256,
        lr=0.3,
        anneal=1,
        num_epochs=14,
    )
