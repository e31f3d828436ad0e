"""What people see: progress, tables, charts and reports."""
