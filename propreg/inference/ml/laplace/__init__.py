"""Maximum likelihood with group effects, which are integrated out. docs/mixed-models.md has the method."""
