"""Approximate prediction: the model scores only the cells of entities that suit a query."""
