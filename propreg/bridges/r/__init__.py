"""The Python side of the R package: R's columns in, and plain arrays under R's names out.

R calls only `door.run`. Values cross as data, never as text to evaluate.
"""
