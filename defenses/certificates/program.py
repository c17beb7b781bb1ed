"""A ReLU network as a mixed-integer linear program, in which a binary variable says whether a unit is on.

(Tjeng, Xiao and Tedrake 2019, "Evaluating Robustness of Neural Networks with Mixed Integer Programming".)
"""

import math

import numpy as np
from scipy import optimize, sparse

from defenses.certificates.crown import Crown
from defenses.certificates.intervals import Box
from defenses.certificates.steps import Affine, pooled
from minigrad import nn
from minigrad.arrays import Array

TOLERANCE = 1e-6  # HiGHS's own
_NEGLIGIBLE = 2e-9  # HiGHS takes smaller coefficients for 0
_READ_OFF = 1e-12  # how exact `_as_matrix` is, beside the largest entry of a column


class Program:
    """Variables with limits, and linear constraints on them. A variable is known by its number."""

    def __init__(self) -> None:
        self.columns = np.zeros((3, 0))  # lowest value, highest value, and whether it is a whole number
        self.constraints: list[tuple] = []  # the entries of a matrix, and its two limits

    def variables(self, lower: Array, upper: Array, whole: bool = False) -> np.ndarray:
        first, new = self.columns.shape[1], np.stack(np.broadcast_arrays(lower, upper, whole))
        self.columns = np.concatenate([self.columns, new.reshape(3, -1)], 1)
        return np.arange(first, self.columns.shape[1]).reshape(new.shape[1:])

    def require(self, terms: list[tuple[Array, Array]], at_least: Array = -np.inf, at_most: Array = np.inf) -> None:
        """at_least ≤ Σ factor·variables ≤ at_most, entry by entry. A sparse factor multiplies as a matrix."""
        count, parts = terms[0][1].size, []
        for factor, variables in terms:
            if not sparse.issparse(factor):
                factor = sparse.diags_array(np.broadcast_to(np.ravel(factor), count).astype(float))
            factor = factor.tocoo()
            parts.append((factor.data, factor.row, variables.ravel()[factor.col]))
        limits = (np.broadcast_to(np.ravel(limit), count) for limit in (at_least, at_most))
        self.constraints.append((tuple(map(np.concatenate, zip(*parts, strict=True))), *limits))

    def minimise(self, variable: int, seconds: float) -> optimize.OptimizeResult:
        """SciPy's result, with `x`, and with `bound`: a proven lower bound of the variable, if there is a solution.

        HiGHS's tolerances are absolute, and it goes wrong on very large or small numbers. So it gets each variable
        as lowest + width·u with u in [0, 1], and each constraint with a largest coefficient of 1.
        """
        lowest, highest, is_whole = self.columns
        width = highest - lowest
        result = optimize.milp(
            (np.arange(len(lowest)) == variable).astype(float),
            constraints=[_normalised(parts, lowest, width) for parts in self.constraints if len(parts[1])],
            integrality=is_whole,
            bounds=optimize.Bounds(0, 1),
            options={"time_limit": seconds, "mip_rel_gap": TOLERANCE},
        )
        least = result.mip_dual_bound if is_whole.any() else result.fun if result.success else None
        result.bound = lowest[variable] + width[variable] * max((least or 0.0) - TOLERANCE, 0.0)
        result.x = None if result.x is None else lowest + width * result.x
        return result


def _normalised(constraint: tuple, lowest: Array, width: Array) -> optimize.LinearConstraint:
    """The constraint on the u. Coefficients too small for HiGHS are dropped, and the limits widened to match."""
    (values, rows, columns), low, high = constraint
    shift = np.bincount(rows, values * lowest[columns], len(low))
    values, largest = values * width[columns], np.zeros(len(low))
    np.maximum.at(largest, rows, np.abs(values))
    largest[largest == 0] = 1
    values = values / largest[rows]
    is_kept = np.abs(values) > _NEGLIGIBLE
    room = np.bincount(rows, np.abs(values) * ~is_kept, len(low)) + 1e-14 * np.abs(shift) / largest
    matrix = sparse.csr_array((values[is_kept], (rows[is_kept], columns[is_kept])), (len(low), len(lowest)))
    return optimize.LinearConstraint(matrix, (low - shift) / largest - room, (high - shift) / largest + room)


class NetworkProgram(Program):
    """The network around one input, with the bounds that CROWN found. The tighter they are, the fewer binaries."""

    def __init__(self, crown: Crown, matrices: dict[Affine, tuple[sparse.csr_array, np.ndarray]]) -> None:
        """`matrices` keeps the affine steps' W and b from one program to the next."""
        super().__init__()
        region = crown.region
        self.distance = self.variables(np.zeros(1), region.eps.ravel())
        self.inputs = z = self.variables(region.low, region.high)
        distance = np.broadcast_to(self.distance, z.shape)
        self.require([(1, z), (-1, distance)], at_most=region.x)
        self.require([(1, z), (1, distance)], at_least=region.x)
        for relaxation in crown.relaxations:
            step, box = relaxation.step, relaxation.box
            if isinstance(step, nn.ReLU):
                z = self._relu(z, box)
            elif isinstance(step, nn.MaxPool2d):
                z = self._max_pool(step, z, box)
            elif relaxation.noise is None:  # Flatten
                z = step(z)
            else:
                if step not in matrices:
                    matrices[step] = _as_matrix(step, z.shape[1:])
                z = self._affine(*matrices[step], z, box, relaxation.noise)
        self.logits = z[0]

    def _affine(
        self, weight: sparse.csr_array, bias: np.ndarray, z: np.ndarray, box: Box, noise: np.ndarray
    ) -> np.ndarray:
        """|v − W·z − b| ≤ noise."""
        sizes = abs(weight)
        noise = noise + _READ_OFF * (sizes.max(axis=0).toarray().ravel() @ box.magnitude.ravel())
        centre = (weight @ box.centre.ravel() + bias).reshape(noise.shape)
        radius = 1.001 * ((sizes @ box.radius.ravel()).reshape(noise.shape) + noise)
        v = self.variables(centre - radius, centre + radius)
        self.require([(1, v), (-weight, z)], bias - noise.ravel(), bias + noise.ravel())
        return v

    def _relu(self, z: np.ndarray, box: Box) -> np.ndarray:
        """v ≥ 0, v ≥ z, v ≤ u·a and v ≤ z − l·(1 − a), where a ∈ {0, 1}. Only a unit with l < 0 < u needs them."""
        v = np.where(box.lower >= 0, z, self.variables(np.zeros(z.shape), box.upper.clip(0, np.inf)))
        is_unstable = (box.lower < 0) & (box.upper > 0)
        before, after, lower, upper = (values[is_unstable] for values in (z, v, box.lower, box.upper))
        if len(before):
            is_on = self.variables(np.zeros(len(before)), 1, whole=True)
            self.require([(1, after), (-1, before)], at_least=0)
            self.require([(1, after), (-upper, is_on)], at_most=0)
            self.require([(1, after), (-1, before), (-lower, is_on)], at_most=-lower)
        return v

    def _max_pool(self, pool: nn.MaxPool2d, z: np.ndarray, box: Box) -> np.ndarray:
        """v ≥ z_k and v ≤ z_k + (max u − l_k)·(1 − a_k) for each entry k of the window, with one a_k = 1."""
        entries = pooled(pool, z, -1)
        lower, upper = pooled(pool, box.lower, -np.inf), pooled(pool, box.upper, -np.inf)
        ceiling, is_padding = upper.max(0), entries < 0
        v = self.variables(lower.max(0), ceiling)
        is_largest = self.variables(0, ~is_padding & (upper >= lower.max(0)), whole=True)
        self.require([(1, chosen) for chosen in is_largest], 1, 1)
        after, before, chosen, room = (
            np.broadcast_to(values, entries.shape)[~is_padding] for values in (v, entries, is_largest, ceiling - lower)
        )
        self.require([(1, after), (-1, before)], at_least=0)
        self.require([(1, after), (-1, before), (room, chosen)], at_most=room)
        return v


def _as_matrix(step: Affine, shape: tuple[int, ...]) -> tuple[sparse.csr_array, np.ndarray]:
    """W and b, read off the step's values at 0 and along each axis."""
    size, bias, blocks = math.prod(shape), step(np.zeros((1, *shape))).ravel(), []
    for start in range(0, size, 256):
        units = np.eye(min(256, size - start), size, start)
        far = 2.0**60  # so far out that not even a tiny weight is lost beside the bias
        block = (step(far * units.reshape(-1, *shape)).reshape(len(units), -1) - bias) / far
        blocks.append(sparse.csr_array(block * (np.abs(block) > _READ_OFF / 2 * np.abs(block).max(1, keepdims=True))))
    return sparse.vstack(blocks).T.tocsr(), bias
