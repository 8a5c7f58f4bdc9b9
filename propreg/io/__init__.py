"""Saved fits, and their export to ArviZ."""
