"""The rates of both papers, without their unknown constants.

Yang and Tokdar (2015) describe a function by its components: Hölder smoothness `alpha`, number of predictors `d` and
magnitude `lam`. Give each as a list with one entry per component, or as one number that all components share.
`n` and `p` may be arrays, to draw a curve in one call.

Dalalyan, Ingster and Tsybakov (2013) describe it by `m` atoms of at most `s` of `d` variables, each in the Sobolev
ball W(`beta`, `L`), seen through white noise of level `eps`. In regression `eps` is σ/√n, and may be an array.
"""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from addgp._util.arguments import positive, whole

Rate = Any  # A float, or an array where an argument is one.


class Bounds(NamedTuple):
    """A lower and an upper bound on a squared risk, each up to a constant."""

    lower: Rate
    upper: Rate


class Terms(NamedTuple):
    """The costs of estimating the atoms and of finding them."""

    estimation: Rate
    selection: Rate


def estimation_term(n: ArrayLike, alpha: ArrayLike, d: ArrayLike, lam: ArrayLike = 1.0, sigma: float = 1.0) -> Rate:
    """Σ λ² (√n λ/σ)^(−4α/(2α+d)): the squared risk in Theorem 3.1 that remains when the predictors are known."""
    return _component_risks(n, *components(alpha, d, lam), sigma).sum(axis=-1)


def selection_terms(n: ArrayLike, p: ArrayLike, d: ArrayLike, sigma: float = 1.0) -> Bounds:
    """(σ² Σd / n) log(p / Σd) and (σ² Σd / n) log(p / min d): the cost of finding the predictors in Theorem 3.1."""
    sizes = components(1.0, d, 1.0)[1]
    p = _predictor_count(p, sizes.sum(), "sum(d)")
    unit = positive("sigma", sigma) ** 2 * sizes.sum() / _sample_size(n)
    return Bounds(unit * np.log(p / sizes.sum()), unit * np.log(p / sizes.min()))


def minimax_bounds(
    n: ArrayLike, p: ArrayLike, alpha: ArrayLike, d: ArrayLike, lam: ArrayLike = 1.0, sigma: float = 1.0
) -> Bounds:
    """Theorem 3.1's lower and upper bounds on the squared minimax L2 risk: estimation plus selection."""
    alpha, d, lam = components(alpha, d, lam)
    estimation = estimation_term(n, alpha, d, lam, sigma)
    selection = selection_terms(n, p, d, sigma)
    return Bounds(estimation + selection.lower, estimation + selection.upper)


def contraction_rate(
    n: ArrayLike,
    p: ArrayLike,
    alpha: ArrayLike,
    d: ArrayLike,
    lam: ArrayLike = 1.0,
    sigma: float = 1.0,
    D0: int = 3,
    log_factors: bool = True,
) -> Rate:
    """Theorem 4.1's radius ε_n (log n)^((1+D0)/2), not squared. `log_factors=False` drops every power of log n."""
    largest = components(alpha, d, lam)[1].max()
    if whole("D0", D0) < largest:
        raise ValueError(f"Theorem 4.1 needs max(d) <= D0, but a component has {largest} predictors and D0 is {D0}.")
    log_n = np.log(_sample_size(n)) if log_factors else np.ones(())
    return np.sqrt(_squared_epsilon(n, p, alpha, d, lam, sigma, log_n)) * log_n ** ((1 + D0) / 2)


def K0_range(
    n: int, p: int, alpha: ArrayLike, d: ArrayLike, lam: ArrayLike = 1.0, sigma: float = 1.0
) -> tuple[int, int]:
    """The least and the greatest K0 that meet Theorem 4.1's conditions, k ≤ K0 and K0 log p ≤ n ε_n²."""
    if whole("p", p) < 2:
        raise ValueError("With p = 1 the condition on K0 is empty. Give p >= 2.")
    squared = _squared_epsilon(n, p, alpha, d, lam, sigma, np.log(_sample_size(n)))
    least, greatest = len(components(alpha, d, lam)[0]), int(n * squared / np.log(p))
    if greatest < least:
        raise ValueError(
            f"No K0 meets Theorem 4.1 here: it needs K0 >= k = {least} and K0 <= {greatest}. Raise n or lower p."
        )
    return least, greatest


def stone_rate(n: ArrayLike, alpha: float, d: int) -> Rate:
    """n^(−2α/(2α+d)): Stone's squared rate for one α-smooth function of d known predictors."""
    return estimation_term(n, [alpha], [d])


def sparse_linear_rate(n: ArrayLike, p: ArrayLike, d: int) -> Rate:
    """d log(p/d) / n: the squared rate for a linear function of d among p predictors."""
    return selection_terms(n, p, [d]).upper


def sparse_additive_rate(n: ArrayLike, p: ArrayLike, alpha: float, k: int) -> Rate:
    """k n^(−2α/(2α+1)) + k log(p) / n: the squared rate for k univariate components."""
    return minimax_bounds(n, p, alpha, np.ones(int(whole("k", k)))).upper


def single_component_rate(
    n: ArrayLike, p: ArrayLike, alpha: float, d: int, lam: float = 1.0, sigma: float = 1.0
) -> Rate:
    """Equation (3.1): the squared rate of model M2, one function of d among p predictors."""
    return minimax_bounds(n, p, [alpha], [d], [lam], sigma).upper


def compound_terms(eps: ArrayLike, d: int, s: int, m: int, beta: float, L: float) -> Terms:
    """The two terms under the maximum in equation (10)."""
    eps, crowding = noise_level(eps), _crowding(d, s, m)
    if crowding <= 1:
        raise ValueError(f"Rate (10) needs d > s m^(1/s) = {d / crowding:.4g}, but d is {d}. Raise d or lower s or m.")
    return Terms(m * _atom_risk(eps, s, beta, L), m * s * eps**2 * np.log(crowding))


def compound_rate(eps: ArrayLike, d: int, s: int, m: int, beta: float, L: float) -> Rate:
    """Equation (10) as printed: the larger of `compound_terms`, capped at L. The cap does not grow with m."""
    return np.minimum(np.maximum(*compound_terms(eps, d, s, m, beta, L)), L)


def single_atom_rate(eps: ArrayLike, d: int, s: int, beta: float, L: float) -> Rate:
    """Equation (11): the compound rate for m = 1."""
    return compound_rate(eps, d, s, 1, beta, L)


def sobolev_bound(eps: ArrayLike, d: int, s: int, m: int, beta: float, L: float, overlap: float = 1.0) -> Rate:
    """Theorem 1's bound (15) on the aggregate's risk.

    The theorem leaves C(β) open. This is the value that its proof gives, 2 C* 3^min(2β, s) + 4, where `overlap` is the
    constant C* of condition (2): 1 for disjoint atoms.
    """
    eps = noise_level(eps)
    selection, atom = _selection_bound(d, s, m), _atom_risk(eps, s, beta, L)
    least, most = np.max(eps**2 * np.log(np.e / eps**2) ** (1 + 2 * beta / s)), np.min(eps ** (-4 * beta))
    if not least < L <= most:
        raise ValueError(f"At this eps Theorem 1 needs {least:.4g} < L <= {most:.4g}, but L is {L}. Lower eps.")
    constant = 2 * positive("overlap", overlap) * 3 ** min(2 * beta, s) + 4
    return np.minimum(6 * L, m * (constant * atom + eps**2 * selection))


def tensor_product_bound(eps: ArrayLike, d: int, s: int, m: int, k: int) -> Rate:
    """Theorem 2's bound (21) on the aggregate's risk, for atoms whose indices are at most k in absolute value."""
    eps = noise_level(eps)
    if np.any(whole("k", k) >= eps**-2):
        raise ValueError(f"Theorem 2 needs k < eps^-2, but k is {k}. Lower eps.")
    return m * eps**2 * ((2 * k + 1) ** s + 4 * np.log(2 / eps**2) + _selection_bound(d, s, m))


def components(alpha: ArrayLike, d: ArrayLike, lam: ArrayLike) -> tuple[NDArray, NDArray, NDArray]:
    """Check `alpha`, `d` and `lam`, and return them as arrays with one entry per component."""
    parts = [positive("alpha", alpha), whole("d", d).astype(int), positive("lam", lam)]
    lengths = {part.size for part in parts if part.ndim}
    if any(part.ndim > 1 for part in parts) or 0 in lengths or len(lengths) > 1:
        raise ValueError(
            "alpha, d and lam must each be one number or a list with one entry per component, "
            f"but their shapes are {', '.join(str(part.shape) for part in parts)}."
        )
    alpha, d, lam = np.broadcast_arrays(*map(np.atleast_1d, parts))
    return alpha, d, lam


def _sample_size(n: ArrayLike) -> NDArray:
    sizes = positive("n", n)
    if np.any(sizes < 2):
        raise ValueError(f"n must be at least 2, not {n!r}.")
    return sizes


def _predictor_count(p: ArrayLike, least: int, name: str) -> NDArray:
    counts = positive("p", p)
    if np.any(counts < least):
        raise ValueError(f"The rate needs p >= {name} = {least}, but p is {p!r}. Raise p or use fewer predictors.")
    return counts


def _component_risks(n: ArrayLike, alpha: NDArray, d: NDArray, lam: NDArray, sigma: float) -> NDArray:
    signal_to_noise = np.sqrt(_sample_size(n))[..., None] * lam / positive("sigma", sigma)[..., None]
    return lam**2 * signal_to_noise ** (-4 * alpha / (2 * alpha + d))


def _squared_epsilon(
    n: ArrayLike, p: ArrayLike, alpha: ArrayLike, d: ArrayLike, lam: ArrayLike, sigma: float, log_n: NDArray
) -> Rate:
    alpha, d, lam = components(alpha, d, lam)
    q = (1 + d) / (2 + d / alpha)
    estimation = (_component_risks(n, alpha, d, lam, sigma) * log_n[..., None] ** (2 * q)).sum(axis=-1)
    return estimation + sigma**2 * d.sum() * np.log(_predictor_count(p, d.max(), "max(d)")) / _sample_size(n)


def noise_level(eps: ArrayLike) -> NDArray:
    """`eps` as floats between 0 and 1, or an error."""
    levels = positive("eps", eps)
    if np.any(levels >= 1):
        raise ValueError(f"eps must be below 1, not {eps!r}. In regression it is sigma / sqrt(n).")
    return levels


def _crowding(d: int, s: int, m: int) -> float:
    """d / (s m^(1/s)), which both selection terms take the logarithm of."""
    if whole("s", s) > whole("d", d):
        raise ValueError(f"An atom cannot have s = {s} of only d = {d} variables.")
    return float(d / (s * whole("m", m) ** (1 / s)))


def _selection_bound(d: int, s: int, m: int) -> float:
    crowding = _crowding(d, s, m)
    if crowding < 1 / np.e:  # There are at most (e d / s)^s distinct atoms.
        raise ValueError(f"There are fewer than m = {m} atoms of at most {s} among {d} variables. Lower m.")
    return 4 * s * np.log(2 * np.e**3 * crowding)


def _atom_risk(eps: NDArray, s: int, beta: float, L: float) -> Rate:
    share = s / (2 * positive("beta", beta) + s)
    return positive("L", L) ** share * eps ** (2 * (1 - share))
