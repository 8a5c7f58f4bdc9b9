"""The compiled loop of the optimiser."""
