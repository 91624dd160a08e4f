"""From an objective and a penalty to weights. Knows nothing of which structure it runs."""
