"""Coordinates in which the posterior of a mixture is near a standard normal.

Where the data show few outliers or none, the two parameters of a mixture's tails lie in a thin, bent region with a
cliff on one side, and the other parameters follow them along a curve. No linear scaling suits that. So those two become
the axes of a warp. The first is given the quantiles of its marginal posterior, the next those of its posterior given
the first, and every other parameter is measured from its best value given the axes. This is the Knothe-Rosenblatt map
of the profile posterior.

The sampler uses the map's exact Jacobian, so a poor map costs speed and not accuracy.
"""
