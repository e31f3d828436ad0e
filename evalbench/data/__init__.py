"""Reading cases from files and datasets, and telling them apart."""
