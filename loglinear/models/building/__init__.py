"""From encoded training data to the weights that exist, their objective and their prior."""
