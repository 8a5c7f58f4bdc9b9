"""Maximum likelihood with a large factor, at a cost of rows plus levels."""
