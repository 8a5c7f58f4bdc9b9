"""Body fat of 37 rowers against their lean body mass: the variance-inflated beta, and how its three rivals compare."""

import propreg as pr

rowers = pr.load_dataset("ais").query("sport == 'Row'")
fits = {family: pr.propreg("I(Bfat / 100) ~ LBM", rowers, family, seed=1) for family in ("vib", "fb", "br", "beta")}
print(fits["vib"])
print("\nWAIC, best first:")
print(pr.compare(fits, ic="waic").round(2))
