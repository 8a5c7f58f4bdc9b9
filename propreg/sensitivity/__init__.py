"""How far a fit moves when its rows are dropped or contaminated."""
