"""Ways to get from a model to estimates: NUTS and maximum likelihood."""
