"""What a model learned: explanations, rankings and standard errors."""
