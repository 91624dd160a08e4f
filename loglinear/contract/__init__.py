"""scikit-learn's estimator contract, without importing scikit-learn until it asks."""
