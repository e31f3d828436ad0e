"""People's labels: the labeller, workbooks for reviewers, and checking a judge against them."""
