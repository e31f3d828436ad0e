"""A folder for each outside tool."""
