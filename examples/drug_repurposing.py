"""Which approved drugs may treat a disease? Writes the folder drugs/ where it is run."""

from invented_data import biomedical_graph

import pbg_rs

edges, approved = biomedical_graph()
split = {"holdout_relation": "treats", "valid_fraction": 0.15, "test_fraction": 0.15}
pbg_rs.import_graph(edges, "drugs", type_prefix="::", **split)
model = pbg_rs.train("drugs", num_epochs=30)

figures = model.evaluate(relation="treats", baselines=True)
print("MRR:", figures["filtered"]["mrr"], "between", figures["filtered"]["mrr_interval"])
print("With no model:", {name: its["mrr"] for name, its in figures["baselines"].items()})

shortlist = model.predict(None, "treats", "Disease::7", among=approved, k=5, probabilities=True)
print(*shortlist, sep="\n")
print("Why:", model.explain_triple(shortlist[0]["entity"], "treats", "Disease::7", k=2))

diseases = model.all_tails("treats")
model.predict_table(queries=diseases, among=approved, out="drugs/shortlist.csv", overwrite=True)
model.export("drugs/for_a_colleague", with_edges=True, overwrite=True)
