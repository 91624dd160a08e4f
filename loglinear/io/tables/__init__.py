"""Table files: CSV, TSV, JSON Lines, Parquet and Excel."""
