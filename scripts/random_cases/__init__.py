"""The parts of scripts/random_models.py: drawing a model with its data, using its fit, and judging the results."""
