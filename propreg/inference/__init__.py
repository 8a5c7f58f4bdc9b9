"""From a model to its estimate, by maximum likelihood or by sampling."""
