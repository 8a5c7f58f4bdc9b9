"""A design, a family and priors, joined into one log-density with its gradient."""
