"""The compiled log-likelihood and log-posterior."""
