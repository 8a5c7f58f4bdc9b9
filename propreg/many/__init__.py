"""Many fits in one call: of data sets, groups of one frame, formulas, families or responses."""

from propreg.many.call import fit_many
from propreg.many.results import MOST_FITS, ManyFits

__all__ = ["MOST_FITS", "ManyFits", "fit_many"]
