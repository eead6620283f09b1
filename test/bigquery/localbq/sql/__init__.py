"""GoogleSQL: analysed by ZetaSQL, translated, and run on DuckDB."""
