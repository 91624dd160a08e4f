"""X and y to minibatches, and which weights exist."""
