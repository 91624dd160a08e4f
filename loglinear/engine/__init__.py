"""Blocks of features, the scorer A·w and the expectation Aᵀ·μ. Knows nothing of strings or y."""
