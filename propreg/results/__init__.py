"""The fit, and all that is computed from it."""
