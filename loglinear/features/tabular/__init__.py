"""The one place that decides what a table's column is, and turns it into features."""
