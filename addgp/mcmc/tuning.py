"""The sampler's tuning constants. They change how soon it gets there, and never the posterior.

Work is counted in nominal seconds, from operations and not from a clock, so that a seed fixes the draws.
"""

from dataclasses import dataclass, field


@dataclass
class Tuning:
    # Run length
    large_rows: int = 1500  # from here a sweep is costly and the posterior is sharp, so fewer chains warm up longer
    chains: tuple[int, int] = (4, 2)  # for small and for large tables
    warmup: tuple[int, int] = (50, 100)
    warm_start_warmup: int = 20  # the structure is known, and only the proposals need tuning
    fewest_draws: int = 100  # fewer give R-hat and ESS that cannot be trusted
    most_draws: int = 400  # more make the model slow to store and to ask
    enough_ess: float = 280  # these two leave a margin for the noise in their own estimates
    low_enough_r_hat: float = 1.04
    extension_work: tuple[float, float] = (5.0, 14.0)  # of sampling over all chains, for small and for large tables
    warmup_round: int = 10  # sweeps between the points at which chains share what they found
    sampling_round: int = 25  # sweeps between checkpoints and checks; a round starts with a factorisation

    # Sweeps
    sweep_work: float = 0.05  # about ten times the cost of drawing and storing f
    longest_sweep_work: float = 0.3  # a sweep may overrun up to here for its fewest proposals
    fewest_proposals: int = 3
    base_proposals: int = 14  # and one more for every two components
    large_gain: float = 5.0  # in log posterior; warm-up prolongs a sweep that is still finding these
    # Births, splits and merges change the structure and are seldom accepted, so they are tried most.
    move_rates: dict[str, float] = field(
        default_factory=lambda: {
            "update_scales": 0.16,
            "birth_or_death": 0.3,
            "add_or_drop": 0.14,
            "swap": 0.06,
            "split_or_merge": 0.28,
            "transfer": 0.06,
            "update_sigma": 0.01,  # besides the update that ends each sweep
            "switch_term": 0.02,  # for each term that it applies to
            "update_amplitude": 0.03,  # the same
        }
    )

    # Proposals
    least_effort: float = 0.05  # the rate of moves that disturb what every chain kept, which nearly always fail
    least_correlation: float = 0.4  # below it a column is no likelier a stand-in than any other
    shared_in_split: float = 0.12  # the chance that a column goes to both parts; overlaps are rarely needed
    remembered_scales: int = 40  # for each B: enough for a mean and an sd, and recent enough to have converged
    spare_sets: int = 150  # on the shortlist, besides four for each component

    # Warm-up
    smallest_subsample: int = 500  # fewer rows miss effects that the whole table shows
    rescue_gap: float = 20.0  # in log posterior, besides one for each component: too far behind to catch up
    many_components: int = 20  # from here small blocks are refitted, at a cost that does not grow with K
    block_components: int = 7
    block_proposals: int = 30
    climb_work: float = 0.6  # for one gradient ascent
    relevance_rows: int = 500  # a GP on all columns is a start, so it need not see every row
    most_relevance_columns: int = 100  # with more, it finds nothing that the screens miss
    pair_screen_work: float = 0.18  # for all searches of pairs, of which there are 12 to 50
    curved_screen_work: float = 0.15  # a search may include quadratic terms within this
    most_pair_products: float = 6e10  # rows × columns² in one search, which then takes about a second
    most_multipliers: int = 16  # active sets that each search for partners tries
    most_screened_rows: int = 50_000  # more add no power that matters
    screen_cells: int = 15_000_000  # a small table gets polynomials of higher degree, which see oscillating effects


TUNING = Tuning()
