"""Compiled linear algebra for the group effects. It has a folder to itself, since a folder compiles as a whole."""
