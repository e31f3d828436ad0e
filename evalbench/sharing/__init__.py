"""Files for other people: reports and Parquet."""
