"""The objective, priors, solvers and the stop rule. Knows nothing of which structure it runs."""
