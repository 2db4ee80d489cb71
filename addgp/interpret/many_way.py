"""The ANOVA of the many-way terms, for all their columns at once and on few nodes.

Main effects are computed for every column, and pairs among the leading ones. What is left has no name. Sobol
indices count all of it. Importance counts the interactions of the conditional mean alone: what a draw adds to those
is uncertainty where there are no rows, and summed over all partners it would make every predictor matter.
"""

from dataclasses import replace
from itertools import combinations
from typing import Any

import numpy as np
import torch
from scipy import sparse

from addgp.data.rows import ColumnSet
from addgp.engines import Part
from addgp.interpret.linear import LinearEffects
from addgp.interpret.marginals import Marginals, centred_positions, node_count
from addgp.interpret.observed import Tabulated
from addgp.interpret.products import Averaged, Products, basis_products, fourier_products
from addgp.kernels import FourierDraw, SectionBasis
from addgp.mcmc.tuning import TUNING
from addgp.posterior.fit import BLOCK_CELLS, Fit
from addgp.posterior.many_way import slices
from addgp.terms.many_way import Joint

FEWEST_NODES, MOST_NODES = 5, 40
LEADING_COLUMNS, LEADING_PAIRS = 10, 6
REST_CELLS, REST_POINTS = 1_500_000, (2, 128)


class Nodes:
    """A rule for each column of the many-way terms, end to end."""

    def __init__(self, fit: Fit, marginals: Marginals, dtype: torch.dtype = torch.float64) -> None:
        self.fit, self.B, self.dtype = fit, fit.prior.joint[0].B, dtype
        terms = [state.joint for state in fit.states[:: -(-len(fit.states) // 50)]]
        wanted = np.quantile([np.max([node_count(term) for term in each], 0) for each in terms], 0.8, axis=0)
        counts = np.clip(np.ceil(wanted) + FEWEST_NODES - 1, FEWEST_NODES, MOST_NODES).astype(int).tolist()
        self.rules = {j: marginals.thinned(j, count) for j, count in zip(self.B, counts, strict=True)}
        self.values, self.weights = map(np.concatenate, zip(*self.rules.values(), strict=True))
        self.sizes = np.array([len(rule.nodes) for rule in self.rules.values()])
        self.starts = self.sizes.cumsum() - self.sizes
        self.spans = {j: slice(a, a + size) for j, a, size in zip(self.B, self.starts, self.sizes, strict=True)}
        self.columns = torch.from_numpy(np.repeat(np.arange(len(self.B)), self.sizes))
        weights = torch.from_numpy(self.weights).to(dtype).numpy()
        self._averaging = sparse.csr_array((weights, np.arange(len(weights)), np.append(self.starts, len(weights))))
        self._phases: sparse.csr_array | None = None

    def means(self, values: np.ndarray) -> np.ndarray:
        """Each column's, for values at the nodes."""
        return np.add.reduceat(self.weights * values, self.starts)

    def pieces(self, part: Part, drawn: bool = True) -> list[AveragedJoint]:
        """A drawn many-way term, or its conditional mean."""
        term, rows, values = part.basis.component, self.fit.problem.rows, torch.from_numpy(self.values).to(self.dtype)
        assert isinstance(basis := part.basis, SectionBasis)
        points = rows.cached(
            ("points", self.dtype), lambda _: basis.points(rows.take(self.B)).T.contiguous().to(values)
        )
        sections = term.kernel.along(points, self.columns, values, values.new_tensor(term.A), part.basis.axes)
        found = [AveragedJoint(basis_products(part, part.weights if drawn else part.mean, rows), sections, self)]
        if drawn:
            draw = part.prior_draw()
            phases = torch.from_numpy(self._phase_map(draw) @ draw.frequencies).to(values)
            found.append(AveragedJoint(fourier_products(self.B, draw), torch.complex(phases.cos(), phases.sin()), self))
        return found

    def _phase_map(self, draw: FourierDraw) -> sparse.csr_array:
        """Phases at the nodes are linear in the frequencies, and alike so in every draw."""
        if self._phases is None:
            blocks = []
            for k, rule in enumerate(self.rules.values()):
                size = draw.starts[k + 1] - draw.starts[k]
                units = replace(draw, frequencies=np.eye(size), starts=draw.starts - draw.starts[k])
                blocks.append(sparse.csr_array(units.phase(k, torch.tensor(rule.nodes)).numpy()))
            self._phases = sparse.block_diag(blocks, "csr")
        return self._phases

    def averaged(self, factors: torch.Tensor) -> torch.Tensor:
        """Each column's means, for nodes × products."""
        return torch.from_numpy(self._averaging @ factors.numpy())


class AveragedJoint(Averaged):
    """`ratios` has each factor at each node over its mean, less one: nodes × products."""

    def __init__(self, products: Products, factors: torch.Tensor, nodes: Nodes) -> None:
        means = nodes.averaged(factors)
        self.products, self.B, self.means = products, products.B, dict(zip(products.B, means.numpy(), strict=True))
        self.scale = means.prod(0).numpy()
        self.whole = (products.weights * self.scale).astype(self.scale.dtype)
        self.ratios = factors.mul_(means.reciprocal()[nodes.columns]).sub_(1).numpy()

    def weights_without(self, columns: ColumnSet) -> np.ndarray:
        return self.whole / np.prod([self.means[j] for j in columns], 0)


class ManyWayAnova:
    """What the many-way terms add to the variances that the other terms have alone, a draw at a time."""

    def __init__(self, fit: Fit, marginals: Marginals, linear: LinearEffects, count: int) -> None:
        is_noisy = np.median(fit.sigmas) > TUNING.single_precision_noise  # so that weights are small, and do not cancel
        self.nodes = nodes = Nodes(fit, marginals, torch.float32 if is_noisy else torch.float64)
        self.mains, self.trends, self.rest, self.uncertain = np.zeros((4, len(nodes.B), count))
        self.whole_rest = np.zeros(count)
        self._linear, self._lines = np.zeros((count, len(nodes.values))), np.zeros(len(nodes.values))
        for j, rule in nodes.rules.items():
            if j in linear.coefficients:
                self._linear[:, nodes.spans[j]] = linear.coefficients[j] @ linear.deviations(j, rule.nodes, rule)
            if not fit.encoder.level_counts[j]:
                line = centred_positions(fit.domain, j, rule)
                self._lines[nodes.spans[j]] = line / (np.square(line) @ rule.weights or 1.0)

    def add(
        self, s: int, parts: list[Part], others: list[Averaged], with_rest: bool, tabulated: Tabulated
    ) -> dict[ColumnSet, float]:
        """Enter the s-th draw, and return what it adds to the variances of pairs."""
        nodes, spans = self.nodes, self.nodes.spans
        pieces, narrow = [piece for part in parts for piece in nodes.pieces(part)], self._linear[s].copy()
        deviations = [
            {
                j: piece.products.along(j, nodes.values[spans[j]]) - piece.means[j][:, None]
                for j in piece.B
                if j in spans
            }
            for piece in others
        ]
        for piece, columns in zip(others, deviations, strict=True):
            for j, values in columns.items():
                narrow[spans[j]] += piece.on_grid({j: values})
        main = np.sum([(piece.ratios @ piece.whole).real for piece in pieces], 0)
        tabulated.many_way = main
        self.mains[:, s], self.trends[:, s] = nodes.means(main * (main + 2 * narrow)), nodes.means(main * self._lines)

        named = self._named([part.basis.component for part in parts], deviations)
        counted = drawn = [(piece.ratios, piece.whole) for piece in pieces]
        if not with_rest:  # each part's first piece is its sections
            weights = [basis_products(part, part.mean, nodes.fit.problem.rows).weights for part in parts]
            counted = [
                (piece.ratios, piece.scale * mean.astype(piece.scale.dtype))
                for piece, mean in zip(pieces[::2], weights, strict=True)
            ]
        if with_rest or named:
            rng, cells = np.random.default_rng(parts[0].seed), REST_CELLS // (1 if with_rest else 20)
            self.rest[:, s], self.whole_rest[s] = self._rest(counted, named, cells, rng)
        if not named:
            return {}
        at = np.concatenate([np.arange(spans[j].start, spans[j].stop) for j in named])
        starts, narrow = np.searchsorted(at, [spans[j].start for j in named]), np.zeros((len(at), len(at)))
        places = {j: slice(a, a + spans[j].stop - spans[j].start) for j, a in zip(named, starts, strict=True)}
        for piece, columns in zip(others, deviations, strict=True):
            for i, j in combinations(columns, 2):
                narrow[places[i], places[j]] += piece.on_grid({i: columns[i], j: columns[j]})

        def added(terms: list[tuple[np.ndarray, np.ndarray]]) -> tuple[np.ndarray, np.ndarray]:
            """The variances that the pairs gain, and their grids above the diagonal."""
            pairs, upper, weights = np.zeros_like(narrow), np.zeros((len(named), len(named))), nodes.weights[at]
            for ratios, whole in terms:
                left, right = _real_factors(ratios if len(at) == len(ratios) else ratios[at], whole)
                for own in list(places.values())[:-1]:
                    pairs[own, own.stop :] += left[own] @ right[own.stop :].T
            for k, own in enumerate(list(places.values())[:-1]):
                cells = weights[own] @ (pairs[own] * (pairs[own] + 2 * narrow[own]))
                upper[k] = np.add.reduceat(cells * weights, starts)
            return upper + upper.T, pairs

        sums, grids = added(drawn)
        if not with_rest:
            self.uncertain[np.searchsorted(nodes.B, named), s] = (sums - added(counted)[0]).sum(1)
        found: dict[ColumnSet, float] = {
            (named[a], named[b]): sums[a, b] for a, b in combinations(range(len(named)), 2)
        }
        shared = found.keys() & {term for term, _, _ in tabulated.pieces}
        for i, j in sorted(shared.union(sorted(found, key=found.__getitem__)[-LEADING_PAIRS:])):
            tabulated.pieces.append(((i, j), (nodes.rules[i], nodes.rules[j]), grids[places[i], places[j]].copy()))
        return found

    def _named(self, terms: list[Any], others: list[dict[int, np.ndarray]]) -> list[int]:
        """The columns whose pairs are computed: the most relevant, and those that share another term."""
        if not terms[0].kind.separate:
            return []
        relevance = sum(np.exp(2 * term.point[-1]) * term.rates / term.rates.sum() for term in terms)
        leading = np.array(self.nodes.B)[np.argsort(-relevance)[:LEADING_COLUMNS]].tolist()
        return sorted({*leading, *(j for columns in others if len(columns) > 1 for j in columns)})

    def _rest(
        self, pieces: list[tuple[np.ndarray, np.ndarray]], named: list[int], cells: int, rng: np.random.Generator
    ) -> tuple[np.ndarray, float]:
        """By Monte Carlo: the variance of the unnamed terms that involve each column, and of all of them."""
        nodes, is_named = self.nodes, np.isin(self.nodes.B, named)
        cells_per_point = len(nodes.B) * len(pieces[0][1])
        count = int(np.clip(cells // cells_per_point, *REST_POINTS))
        # Each column's weights add up to one, so its nodes lie between two whole numbers of the running total.
        levels = (rng.permuted(np.tile(np.arange(count), (len(nodes.B), 1)), axis=1) + rng.random()) / count
        at = np.searchsorted(nodes.weights.cumsum(), np.arange(len(nodes.B))[:, None] + levels)
        at = at.clip(nodes.starts[:, None], (nodes.starts + nodes.sizes - 1)[:, None])
        used, among = np.unique(at, return_inverse=True)  # few points reach few of the nodes
        involving, unnamed, step = np.zeros(at.shape), np.zeros(count), max(1, BLOCK_CELLS // cells_per_point)
        for ratios, whole in pieces:
            reached = ratios[used]
            mains, factors = (reached @ whole).real[among], 1 + reached
            shares = np.divide(reached, factors, out=reached, where=factors != 0)
            for some in slices(count, step):
                product, own = factors[among[:, some]].prod(0) * whole, ratios[at[is_named, some]]
                pairs = ((own.sum(0) - own) * own @ whole).real
                involving[:, some] += np.matvec(shares[among[:, some].T], product).real.T - mains[:, some]
                involving[is_named, some] -= pairs
                unnamed[some] += (product - whole).sum(1).real - mains[:, some].sum(0) - pairs.sum(0) / 2
        return np.square(involving).mean(1), float(np.square(unnamed).mean())


def _real_factors(ratios: np.ndarray, weights: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Two real matrices whose rows' products are the real parts of Σ weights·ratios_a·ratios_b."""
    left = ratios * weights
    return (
        (left.view(left.real.dtype), ratios.conj().view(left.real.dtype)) if np.iscomplexobj(left) else (left, ratios)
    )


def split_parts(parts: tuple[Part, ...]) -> tuple[list[Part], list[Part]]:
    """The components, and the many-way terms."""
    joint = [part for part in parts if isinstance(part.basis.component, Joint)]
    return [part for part in parts if part not in joint], joint
