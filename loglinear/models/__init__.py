"""Thin estimators that join templates, a structure and a solver; and the model file."""
