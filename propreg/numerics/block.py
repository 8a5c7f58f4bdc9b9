"""The block: the memory through which links, a family's kernel and the model talk.

A block is one run of doubles that holds up to ROWS rows of data, a strip for each quantity. The
names here are the offsets of the strips. Those marked "each" have a strip for each of the family's
parameters, in order: the j-th parameter's value for row i is `block[VALUE + j * STRIP + i]`.
"""

from numba import types

from propreg.numerics.memory import DOUBLES

ROWS = 128
# A little over ROWS, so that the strips do not all compete for the same lines of the cache.
STRIP = ROWS + 8
MOST_PARAMETERS = 6
_EACH = MOST_PARAMETERS * STRIP

DATA = 0  # up to three strips: the response, as the family's support prepares it
END = DATA + 3 * STRIP  # for a family with masses: -1 in a row on the lower bound, 1 on the upper, and otherwise 0
LOW = END + STRIP  # for a response with intervals: where a row's interval begins
HIGH = LOW + STRIP  # and where it ends; an exact row has the same value in both
ETA = HIGH + STRIP  # each: the linear predictor
VALUE = ETA + _EACH  # each: the parameter on its natural scale
RATE = VALUE + _EACH  # each: the derivative of VALUE in ETA
REST = RATE + _EACH  # each: the distance from VALUE up to the top of its interval, with all its digits

LOGP = REST + _EACH  # from the kernel: the normalised log-density
SLOPE = LOGP + STRIP  # from the kernel, each: the derivative of LOGP in VALUE
DIRECT = SLOPE + _EACH  # from a kernel that reads the first ETA itself: the derivative by that route; else 0
OUTLIER = DIRECT + STRIP  # from a mixture's kernel: the probability that the row is from the outlier component
SIDE = OUTLIER + STRIP  # kept by a kernel with a kink: which side of it the row is on

STRAY = SIDE + STRIP  # from the model: the probability that the row is a stray (see `model.strays`)
LOG_REGULAR = STRAY + STRIP  # from the model: the log of the prior probability that it is not
LOG_STRAY = LOG_REGULAR + STRIP  # from the model: the log of the joint density of being a stray and of its response

SCORE = LOG_STRAY + STRIP  # each: the derivative of LOGP in ETA
SPARE = SCORE + _EACH  # each, and two more: the model's own
NUDGED = SPARE + _EACH + 2 * STRIP  # one number: ONE_STEP or STENCIL while the model differences the scores, else 0
SCRATCH = NUDGED + 8  # 2,048 doubles that a kernel may keep between the blocks of one evaluation; the first starts NaN
INNER = SCRATCH + 2048  # a second block, in which a kernel may hand some of its rows to another
SIZE = 2 * INNER

#: For ONE_STEP, a tiny one, a kernel's answer need only be right to first order. A STENCIL takes higher derivatives.
ONE_STEP, STENCIL = 1.0, 2.0

#: kernel(block, count, context): fill LOGP and SLOPE for `count` rows, a multiple of the lanes' WIDTH, and return 0.
KERNEL = types.float64(DOUBLES, types.int64, types.int64)
#: link(block moved on to one parameter's strips, count, low, high): fill VALUE, RATE and REST from ETA, and return 0.
LINK = types.float64(DOUBLES, types.int64, types.float64, types.float64)
