r"""TransH-RS on all of Freebase: 121M entities and 2.7B edges. Import it first:

    pbg-rs import --train train.tsv --valid valid.tsv --test test.tsv --partitions 32 \
        --out data/freebase

On one machine:  torchbiggraph_train configs/freebase_transh_rs.py
On eight:        sbatch --nodes 8 tools/train.slurm configs/freebase_transh_rs.py

Without Slurm, add to the first command on each machine
`--rank R -p num_machines=8 distributed_init_method=tcp://RANK_0_ADDRESS:29500`.
docs/scale-out.md says what each needs.
"""

import pbg_rs


def get_torchbiggraph_config():
    return dict(
        entity_path="data/freebase/graph",
        edge_paths=["data/freebase/graph/train"],
        checkpoint_path="model/freebase_transh_rs",
        **pbg_rs.one_entity_type("transh", partitions=32),
        dimension=100,
        reciprocal=True,
        loss_fn="softmax",
        limit_weight=0.1,
        num_negatives=64,
        frequent_negatives=0.4,
        observed_negatives=0.2,
        batch_size=64,
        anneal=1,
        num_epochs=5,
    )
