"""Regression on proportions that outliers cannot drag away."""
