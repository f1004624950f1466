"""Reading spreadsheets and DataFrames, for the loaders of tables and folders."""
