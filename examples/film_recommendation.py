"""Which films should each user see next? Writes the folder films/ where it is run."""

from invented_data import film_likes

import pbg_rs

likes, titles = film_likes()
pbg_rs.import_graph(likes, "films", relation="likes", valid_fraction=0.1, test_fraction=0.1)
model = pbg_rs.train("films", num_epochs=30).with_labels(titles)

figures = model.evaluate(baselines=True)
for_users = figures["by_side"]["tail"]
print("Recall@10:", for_users["recall@10"], "NDCG@10:", for_users["ndcg@10"])

print("For user 7:", *model.predict(7, "likes", k=3), sep="\n")
model.predict_table(queries=model.all_heads("likes"), out="films/next.parquet", overwrite=True)

newcomer = [("ada", "likes", f"Film {number} of genre 4") for number in (1, 2, 3)]
print("For a new user:", *model.with_entities(newcomer).predict("ada", "likes", k=3), sep="\n")
