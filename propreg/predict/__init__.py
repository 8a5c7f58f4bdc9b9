"""What a fit says of given rows: predictions, predictive distributions and averages of them."""
