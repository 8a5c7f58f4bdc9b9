"""Maximum likelihood for a stack of responses, where each takes the usual course of a single fit.

The searches and the rules are those of the single fit, applied to arrays. A response that leaves the usual course, as
by separation or by an objection to its outliers, is not decided here: it is marked, to be fitted alone.
"""
