"""Newton's method for a maximum inside a box, with a line search that copes with ridges and kinks.

A point is a run of doubles: the objective's value, whether the Hessian is there, x, the gradient and the Hessian.
Matrices lie by columns, as LAPACK has them. Constants that are passed on are cast, or numba would compile the helper
again for each.
"""

import math

from numba import types

from propreg.numerics.compiled import compiled, inlined
from propreg.numerics.memory import (
    DOUBLES,
    Pointer,
    Record,
    at,
    call,
    doubles,
    integers,
    integers_at,
    layout,
    on_stack,
    record_reader,
)

#: Places in a point. In a search's result, CURVED has given its place to the gain.
VALUE, CURVED, X = 0, 1, 2
#: At a kink, the direction comes from at most this many gradients on its sides.
MOST_NEARBY = 12
#: The arrays that a search works in: points, square matrices, and vectors, of which `nearby` and `whitened` are many.
POINTS, MATRICES = ("reached", "further", "on_ridge"), ("information", "root", "ridge_root")
VECTORS = ("free", "ridge", "pull", "step", "trial", "past_kink", "moves")
#: One search for each of `count` points, which hold the starts and receive the results, within `limits`, shaped
#: (count, 2, size), and each with a value `to_beat`. The objectives are the row passes `add_rows` and `add_rows_twice`
#: on the `blocks` of each of `models`. If that is 0, `ask(address)` fills in a point. Asked for `whitened`, it puts the
#: shortest average of the `n_whitened` gradients there, of `n_free` entries each, in place of the first. `lapack` holds
#: the addresses of dpotrf, dtrtri, dsyevd and `inverse_root`, and `spare` is their room. `evaluate`, `reach` and
#: `maximise` are called by address too, since merging them into their callers would double the time to compile.
SEARCH = layout(
    "count size points limits to_beat units steep most_steps models blocks add_rows add_rows_twice ask lapack spare "
    f"nearby evaluate reach maximise whitened n_whitened n_free current {' '.join(POINTS + MATRICES + VECTORS)}",
    "tolerance",
)
_search = record_reader(SEARCH)

# No entry of a step is longer than this many of its units, beyond which a quadratic is a poor guide.
_LONGEST_STEP = 3.0
# Damping starts too small to matter, and each try multiplies it by at least the second number.
_LEAST_DAMPING, _DAMPING_GROWTH = 1e-13, 4.0
# Once converged, a step shorter than this many units is taken without a look: it doubles the digits of x.
_POLISHING_STEP = 1e-4
# A search that has not reached the value to beat, and whose gain is under this, is given up. It is creeping towards
# that value or a lower one, which would take a third of its time.
_HOPELESS_GAIN = 1e-5
# So is one whose gain is under this, if it plainly tends to that very value. With t = exp(-x), the shortfall on the way
# is a t + b t^2. That is from 1 to 9/8 times the gain if a > 0, and less if a < 0, when a higher value lies ahead.
_CREEPING_GAIN, _MOST_SHORTFALL = 2e-3, 1.2
# The line search divides a rejected length by this, down to the second number.
_BACKTRACK, _SHORTEST_LENGTH = 4.0, 1e-9
# A length under this means that a kink lies just ahead, since a smooth function would take far more of Newton's step.
_KINK_LENGTH = 0.01
# The length is doubled while the slope keeps this share of its size, up to the second number.
_STILL_STEEP, _LONGEST_LENGTH = 0.3, 32.0
# Rounding may lower a sum of log-densities by this share of its size, plus that of the second number.
_ROUNDING, _TYPICAL_SUM = 1e-13, 100.0
# Limits for a matrix with a unit diagonal that is not positive definite: on its entries, and on its eigenvalues.
_LARGEST_ENTRY, _LEAST_EIGENVALUE = 1e6, 1e-9
# Up to this size LAPACK takes longer to call than a Cholesky factor takes to work out.
_SMALL = 24
# Up to this size Jacobi's rotations are quicker too. They stop once no entry off the diagonal passes the second number.
_SMALL_FOR_ROTATIONS, _NEGLIGIBLE_ENTRY, _MOST_SWEEPS = 8, 1e-12, 30
_TINY = 2.2250738585072014e-308
_UPPER, _NOT_UNIT, _WITH_VECTORS = map(ord, "UNV")


def spare_room(size: int) -> int:
    """How many doubles `inverse_root` needs: scales, eigenvalues, and dsyevd's integers and doubles."""
    return 2 * size + (3 + 5 * size) + (1 + 6 * size + 2 * size**2)


@inlined
def _copy(source: Pointer, target: Pointer, count: int) -> None:
    for i in range(count):
        target[i] = source[i]


@inlined
def _dot(left: Pointer, right: Pointer, count: int) -> float:
    result = 0.0
    for i in range(count):
        result += left[i] * right[i]
    return result


@inlined
def _is_finite(values: Pointer, count: int) -> bool:
    result = 0.0
    for i in range(count):
        result += values[i]
    return math.isfinite(result)


@inlined
def _clip(value: float, low: float, high: float) -> float:
    return low if value < low else high if value > high else value


@inlined
def _invert_factor(matrix: Pointer, size: int) -> bool:
    """Replace the upper triangle of R'R by the inverse of R, as dpotrf and dtrtri do. False if a pivot fails."""
    for j in range(size):
        column = at(matrix, j * size)
        for i in range(j):
            column[i] = (column[i] - _dot(at(matrix, i * size), column, i)) * matrix[i * size + i]
        pivot = column[j] - _dot(column, column, j)
        if not pivot > 0:
            return False
        column[j] = 1 / math.sqrt(pivot)
    for j in range(size):
        column = at(matrix, j * size)
        for i in range(j):
            result = 0.0
            for k in range(i, j):
                result += matrix[k * size + i] * column[k]
            column[i] = -result * column[j]
    return True


@inlined
def _rotate(left: Pointer, right: Pointer, size: int, stride: int, cosine: float, sine: float) -> None:
    for i in range(0, size * stride, stride):
        left[i], right[i] = cosine * left[i] - sine * right[i], sine * left[i] + cosine * right[i]


@inlined
def _diagonalise(vectors: Pointer, size: int, values: Pointer, matrix: Pointer) -> None:
    """Replace a symmetric matrix by its eigenvectors, as dsyevd does, by Jacobi's method. `matrix` is room."""
    for j in range(size):
        for i in range(size):
            matrix[j * size + i] = vectors[max(i, j) * size + min(i, j)]
    for i in range(size * size):
        vectors[i] = i % (size + 1) == 0
    for _ in range(_MOST_SWEEPS):
        rotated = False
        for j in range(size - 1, 0, -1):
            for i in range(j - 1, -1, -1):
                entry, half = matrix[j * size + i], 0.5 * (matrix[j * size + j] - matrix[i * size + i])
                if abs(entry) > _NEGLIGIBLE_ENTRY:
                    # The tangent that makes the entry 0 is the smaller root of t^2 + 2 t half / entry = 1.
                    tangent = entry / (half + math.copysign(math.sqrt(half * half + entry * entry), half))
                    cosine, rotated = 1 / math.sqrt(1 + tangent * tangent), True
                    _rotate(at(matrix, i * size), at(matrix, j * size), size, 1, cosine, tangent * cosine)
                    _rotate(at(matrix, i), at(matrix, j), size, size, cosine, tangent * cosine)
                    _rotate(at(vectors, i * size), at(vectors, j * size), size, 1, cosine, tangent * cosine)
        if not rotated:
            break
    for i in range(size):
        values[i] = matrix[i * size + i]


@compiled(types.float64(types.CPointer(types.int64), DOUBLES, types.int64, DOUBLES, DOUBLES))
def inverse_root(lapack: Pointer, information: Pointer, size: int, root: Pointer, spare: Pointer) -> float:
    """Write S, with S S' the inverse of `information`, whose eigenvalues are made positive if they are not."""
    # Fortran takes everything by address, and reads a letter or a 32-bit integer from the low end of each of these.
    given = integers_at(on_stack(8))
    given[0], given[1], given[2], given[3], given[4] = _UPPER, _NOT_UNIT, _WITH_VECTORS, size, 0
    order, failed = at(given, 3), at(given, 4)
    for j in range(size):
        for i in range(size):
            root[j * size + i] = information[j * size + i] if i <= j else 0.0
    if size > _SMALL:
        call(lapack[0], (given, order, root, order, failed))
        if not failed[0]:
            call(lapack[1], (given, at(given, 1), order, root, order, failed))
            return 0.0
    elif _invert_factor(root, size):
        return 0.0
    for i in range(size):
        spare[i] = 1 / math.sqrt(max(abs(information[i * size + i]), _TINY))
    for j in range(size):
        for i in range(size):
            root[j * size + i] = _clip(information[j * size + i] * spare[i] * spare[j], -_LARGEST_ENTRY, _LARGEST_ENTRY)
    given[5], given[6] = 1 + 6 * size + 2 * size * size, 3 + 5 * size
    values, whole, real = at(spare, size), at(spare, 2 * size), at(spare, 2 * size + given[6])
    if size > _SMALL_FOR_ROTATIONS:
        room = at(given, 5), at(given, 6)
        call(lapack[2], (at(given, 2), given, order, root, order, values, real, room[0], whole, room[1], failed))
    else:
        _diagonalise(root, size, values, real)
    for j in range(size):
        length = 1 / math.sqrt(max(abs(values[j]), _LEAST_EIGENVALUE))
        for i in range(size):
            root[j * size + i] *= spare[i] * length
    return 0.0


@inlined
def _root_on(search: Record, here: Pointer, entries: Pointer, count: int, damping: float, root: Pointer) -> None:
    """The inverse root of the negative Hessian in these entries, with the damping added to its diagonal."""
    hessian, information, units = at(here, X + 2 * search.size), doubles(search.information), doubles(search.units)
    for j in range(count):
        for i in range(count):
            information[j * count + i] = -hessian[entries[i] * search.size + entries[j]]
        information[j * count + j] += damping / (units[entries[j]] * units[entries[j]])
    lapack = integers(search.lapack)
    call(lapack[3], (lapack, information, count, root, doubles(search.spare)))


@inlined
def _whiten(search: Record, gradient: Pointer, entries: Pointer, count: int, root: Pointer, out: Pointer) -> None:
    """S' g, on these entries of the gradient."""
    pull = doubles(search.pull)
    for i in range(count):
        pull[i] = gradient[entries[i]]
    for j in range(count):
        out[j] = _dot(pull, at(root, j * count), count)


@inlined
def _unwhiten(search: Record, whitened: Pointer, count: int, root: Pointer) -> Pointer:
    """S w, which is Newton's step if w = S' g, since S S' = (-H)^-1."""
    moves = doubles(search.moves)
    for i in range(count):
        moves[i] = 0.0
    for j in range(count):
        for i in range(count):
            moves[i] += root[j * count + i] * whitened[j]
    return moves


@compiled(types.float64(types.int64, DOUBLES, DOUBLES, types.int64))
def evaluate(address: int, x: Pointer, point: Pointer, curved: int) -> float:
    """The objective at the point of the box that is nearest to x."""
    search = _search(address, 0)
    size, gradient = search.size, at(point, X + search.size)
    limits = at(doubles(search.limits), search.current * 2 * size)
    for i in range(size):
        point[X + i] = _clip(x[i], limits[i], limits[size + i])
    point[CURVED] = curved
    if not search.models:
        call(search.ask, (point,))
        return 0.0
    for i in range(size + size * size * curved):
        gradient[i] = 0.0
    add = search.add_rows_twice if curved else search.add_rows
    point[VALUE] = call(add, (integers(search.models)[search.current], at(point, X), 0, search.blocks, gradient))
    for j in range(size * curved):
        for i in range(j):
            gradient[(j + 1) * size + i] = gradient[(i + 1) * size + j]
    return 0.0


@inlined
def _take(source: Pointer, target: Pointer, size: int) -> None:
    _copy(source, target, X + 2 * size + size * size * int(source[CURVED]))


@inlined
def _damp(search: Record, here: Pointer, n_free: int) -> None:
    """Leave in `root` one with so much on the diagonal that the step is not too long (Levenberg and Marquardt)."""
    free, root, whitened = integers(search.free), doubles(search.root), doubles(search.whitened)
    damping, units = _LEAST_DAMPING, doubles(search.units)
    while True:
        _root_on(search, here, free, n_free, damping, root)
        _whiten(search, at(here, X + search.size), free, n_free, root, whitened)
        moves, longest, square = _unwhiten(search, whitened, n_free, root), 0.0, 0.0
        for i in range(n_free):
            move = moves[i] / units[free[i]]
            longest, square = max(longest, abs(move)), square + move * move
        if not longest > _LONGEST_STEP:
            return
        # The curvature along the step is g's / s's, and multiplying it by the excess would shorten the step enough.
        enough = _dot(whitened, whitened, n_free) / square * longest / _LONGEST_STEP
        damping = enough if enough > _DAMPING_GROWTH * damping else _DAMPING_GROWTH * damping


@compiled(types.float64(types.int64, DOUBLES, types.float64, types.int64, DOUBLES))
def reach(address: int, here: Pointer, length: float, n_ridge: int, point: Pointer) -> float:
    """The point that a step of this length reaches.

    A mixture's likelihood can be a narrow, curved ridge. A straight step falls off it, so it is followed by a Newton
    step in the steep entries alone, which returns to the ridge.
    """
    search = _search(address, 0)
    size, trial, step = search.size, doubles(search.trial), doubles(search.step)
    for i in range(size):
        trial[i] = here[X + i] + length * step[i]
    # A full, straight step is nearly always kept, so its Hessian is computed in the same pass.
    call(search.evaluate, (search, trial, point, int(length == 1 and not n_ridge)))
    if not (n_ridge and math.isfinite(point[VALUE]) and _is_finite(at(point, X + size), size)):
        return 0.0
    ridge, root, on_ridge = integers(search.ridge), doubles(search.ridge_root), doubles(search.on_ridge)
    _whiten(search, at(point, X + size), ridge, n_ridge, root, doubles(search.whitened))
    moves = _unwhiten(search, doubles(search.whitened), n_ridge, root)
    _copy(at(point, X), trial, size)
    for i in range(n_ridge):
        trial[ridge[i]] += moves[i]
    call(search.evaluate, (search, trial, on_ridge, 0))
    if on_ridge[VALUE] > point[VALUE]:
        _take(on_ridge, point, size)
    return 0.0


@inlined
def _line_search(search: Record, here: Pointer, n_ridge: int, gain: float) -> tuple[bool, bool]:
    """Whether `reached` is a point no lower than this one, and whether `past_kink` is the gradient beyond a kink."""
    size, reached, further = search.size, doubles(search.reached), doubles(search.further)
    length, enough = 1.0, here[VALUE] - _ROUNDING * (abs(here[VALUE]) + _TYPICAL_SUM)
    while True:
        call(search.reach, (search, here, length, n_ridge, reached))
        if reached[VALUE] >= enough or length <= _SHORTEST_LENGTH:
            break
        _copy(at(reached, X + size), doubles(search.past_kink), size)
        length /= _BACKTRACK
    # Far out on an exponential slope Newton's steps are too short. The slope along the step began at `gain`.
    while 1 <= length < _LONGEST_LENGTH:
        if not _dot(at(reached, X + size), doubles(search.step), size) > _STILL_STEEP * gain / (length * length):
            break
        call(search.reach, (search, here, 2 * length, n_ridge, further))
        if not further[VALUE] > reached[VALUE]:
            break
        length *= 2
        _take(further, reached, size)
    return reached[VALUE] >= enough, length < _KINK_LENGTH and _is_finite(doubles(search.past_kink), size)


@inlined
def _mark_free(search: Record, here: Pointer, limits: Pointer) -> tuple[int, int]:
    """List the entries that may move in `free`, and the steep ones among them in `ridge`. Returns their numbers."""
    size, x, gradient, n_free, n_ridge = search.size, at(here, X), at(here, X + search.size), 0, 0
    for i in range(size):
        doubles(search.step)[i] = 0.0
        # An entry on a limit stays there unless the gradient points back inside.
        if (x[i] > limits[i] or gradient[i] > 0) and (x[i] < limits[size + i] or gradient[i] < 0):
            integers(search.free)[n_free], integers(search.ridge)[n_ridge] = i, i
            n_free, n_ridge = n_free + 1, n_ridge + int(doubles(search.steep)[i])
    return n_free, n_ridge


@inlined
def _remember(search: Record, gradient: Pointer, n_nearby: int) -> None:
    """Put the gradients on the two sides of a kink before the earlier ones, so that there are this many."""
    size, nearby = search.size, doubles(search.nearby)
    for i in range(n_nearby * size - 1, 2 * size - 1, -1):
        nearby[i] = nearby[i - 2 * size]
    _copy(gradient, nearby, size)
    _copy(doubles(search.past_kink), at(nearby, size), size)


@inlined
def _is_hopeless(gain: float, shortfall: float, n_ridge: int) -> bool:
    # Along a ridge a search can creep for a while and still turn towards a higher optimum.
    creeping = not n_ridge and gain < shortfall < _MOST_SHORTFALL * gain
    return shortfall > 0 and gain < (_CREEPING_GAIN if creeping else _HOPELESS_GAIN)


@compiled(types.float64(types.int64, DOUBLES))
def maximise(address: int, here: Pointer) -> float:
    """Take Newton's steps until the gain, |S' g|^2, is under the tolerance, and return it."""
    search = _search(address, 0)
    size, x, gradient = search.size, at(here, X), at(here, X + search.size)
    free, ridge, step, nearby = (
        integers(search.free),
        integers(search.ridge),
        doubles(search.step),
        doubles(search.nearby),
    )
    limits, root, whitened = (
        at(doubles(search.limits), search.current * 2 * size),
        doubles(search.root),
        doubles(search.whitened),
    )
    gain, n_nearby, here[CURVED] = math.inf, types.int64(0), 0.0
    for taken in range(search.most_steps + 1):
        if not here[CURVED]:
            call(search.evaluate, (search, x, here, 1))
        if taken >= search.most_steps:
            break
        if not (math.isfinite(here[VALUE]) and _is_finite(gradient, size + size * size)):
            here[VALUE] = -math.inf
            return math.inf
        n_free, n_ridge = _mark_free(search, here, limits)
        if not n_free:
            return 0.0

        _damp(search, here, n_free)
        for k in range(n_nearby):
            _whiten(search, at(nearby, k * size), free, n_free, root, at(whitened, (k + 1) * n_free))
        if n_nearby:
            search.n_whitened, search.n_free = n_nearby + 1, n_free
            call(search.ask, (whitened,))
        gain, moves, longest = _dot(whitened, whitened, n_free), _unwhiten(search, whitened, n_free, root), 0.0
        for i in range(n_free):
            step[free[i]], longest = moves[i], max(longest, abs(moves[i] / doubles(search.units)[free[i]]))
        if gain < search.tolerance:
            for i in range(size if longest < _POLISHING_STEP else 0):
                x[i] = _clip(x[i] + step[i], limits[i], limits[size + i])
            break
        n_ridge *= n_ridge < n_free
        if _is_hopeless(gain, doubles(search.to_beat)[search.current] - here[VALUE], n_ridge):
            break

        if n_ridge:
            _root_on(search, here, ridge, n_ridge, 0.0, doubles(search.ridge_root))
        risen, met_kink = _line_search(search, here, n_ridge, gain)
        if not risen and (not met_kink or n_nearby == MOST_NEARBY):
            break
        n_nearby = min(n_nearby + 2, MOST_NEARBY) * met_kink
        _remember(search, gradient, n_nearby)
        if risen:
            _take(doubles(search.reached), here, size)
    return gain


@compiled(types.float64(types.int64))
def maximise_each(address: int) -> float:
    """Run the searches of a SEARCH record."""
    search = _search(address, 0)
    for number in range(search.count):
        search.current, point = number, at(doubles(search.points), number * (X + search.size * (2 + search.size)))
        point[CURVED] = call(search.maximise, (search, point))
    return 0.0
