"""The compiled loops of the pilot."""
