"""Teaching a judge from people's labels."""
