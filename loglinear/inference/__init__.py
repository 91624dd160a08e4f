"""A fitted model, and all that prediction needs of it. Knows nothing of training."""
