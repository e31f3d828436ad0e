"""The playground: a panel in which to edit a prompt beside its results."""
