"""Sampling the posterior."""
