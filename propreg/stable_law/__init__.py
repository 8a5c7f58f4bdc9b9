"""The alpha-stable law in Nolan's S0 form, with location 0 and scale 1. docs/stable-law.md gives the method."""
