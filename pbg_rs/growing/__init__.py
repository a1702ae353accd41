"""New entities for a trained model, held in memory beside it."""
