"""The sampler's tuning constants. Every move is right whatever their values.

Work is counted in nominal seconds, from operations and not from a clock, so that a seed fixes the draws.
"""

from dataclasses import dataclass, field


@dataclass
class Tuning:
    # Run length
    large_rows: int = 1500  # from here a sweep is costly and the posterior is sharp, so fewer chains warm up longer
    chains: tuple[int, int] = (4, 2)  # for small and for large tables
    warmup: tuple[int, int] = (50, 100)
    many_way_warmup: int = 20  # there is no structure to search for
    costly_rows: int = 400  # from here many-way terms make warm-up costly, so they get as few chains as a large table
    warm_start_warmup: int = 20  # the structure is known, and only the proposals need tuning
    fewest_draws: int = 100  # fewer give a poor R-hat; large tables with many-way terms afford half
    judged_draws: int = 400  # over all chains; with fewer, the worst of many shares seldom has enough ESS
    plain_draws: int = 100  # per chain; after each so many, many-way terms take one more sweep for a draw
    longest_stride: int = 3
    most_draws: int = 1600  # over all chains; more make the model slow to store and to ask
    enough_ess: float = 205  # means are then known to a fourteenth of their posterior sd
    low_enough_r_hat: float = 1.045
    negligible_noise: float = 0.02  # of the sd of y, and so a 2,500th of its variance
    negligible_range: float = 0.002  # of a share over all draws, within which chains agree on it however they mix
    extension_work: tuple[float, float] = (15.0, 70.0)  # of sampling over all chains, at 150 rows or fewer and from 700
    growth: tuple[float, float] = (0.4, 1.0)  # of a run whose findings fall short, before they are judged again
    warmup_round: int = 10  # sweeps between the points at which chains share what they found
    sampling_round: int = 25  # sweeps between checkpoints and checks; a round starts with a factorisation

    # Sweeps
    sweep_work: float = 0.05  # about ten times the cost of drawing and storing f
    longest_sweep_work: float = 0.3  # a sweep may overrun up to here for its fewest proposals
    fewest_proposals: int = 3  # with fewer, a sweep is mostly the drawing of f
    base_proposals: int = 14  # and one more for every two components
    stretch_rate: float = 0.5  # for each sweep; it costs every function a factorisation
    large_gain: float = 5.0  # in log posterior; warm-up prolongs a sweep that is still finding these
    # Births, splits and merges change the structure and are seldom accepted, so they are tried most.
    move_rates: dict[str, float] = field(
        default_factory=lambda: {
            "update_scales": 0.16,
            "birth_or_death": 0.26,
            "scored_birth_or_death": 0.04,
            "add_or_drop": 0.14,
            "swap": 0.06,
            "split_or_merge": 0.28,
            "transfer": 0.06,
            "change_kernel": 0.02,
            "move_cut": 0.15,  # it costs nothing where there are no steps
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
    same_kernel: float = 0.92  # that a new component has its parent's kernel, or the first; rough ones are costly
    largest_score: float = 40.0  # a larger chi-square is no surer, and would starve the other columns

    # The noise
    noise_visits: int = 2  # predictors whose curve is drawn afresh in a sweep
    noise_walks: int = 6  # steps of all curves together, each a tenth of a visit's cost
    noise_scoring_steps: int = 3
    noise_pilot_steps: int = 75
    tolerated_loss: float = 0.04  # in mean squared error, up to which rows are weighed by their noise
    local_scale_steps: int = 12  # of heavy-tailed slopes in a sweep; correlated columns hand an effect on slowly

    # Hamiltonian steps
    single_precision_noise: float = 0.04  # above this σ, rounding to float32 moves the log likelihood by under 0.05
    few_coordinates: int = 8  # up to here a sweep has one step, and beyond it two; the momentum carries on
    interruptions: float = 0.25  # the share of those sweeps that have other moves too, since each costs a new gradient
    momentum_kept: float = 0.95  # so that it lasts for about twenty steps, which slow directions need
    uniform_turn: float = 0.07  # one turn of the accept rule's variable then takes about as long
    energy_error: float = 0.1  # of a typical step; a rejection reverses the momentum, so they must be rare
    knee_sds: float = 1.5  # the data barely see a term whose variance is below this many of its conditional sds
    amplitude_precision: float = 0.25  # of φ where the data say nothing, and the prior falls off as exp(φ/2)
    noise_stride: float = 2.0  # σ's ridge is the longest, and its steps are stretched by this

    # Warm-up
    starting_room: float = 5.0  # a chain that takes over a state starts at no less than this times the least σ
    taming: float = 0.3  # the share of warm-up in which far responses are pulled in, and none is set aside
    retaming_sweeps: int = 2  # whenever a subsample grows
    doubt_of_f: float = 3.0  # times its variance, when a row is judged by the others
    foretold: float = 0.4  # the part of a far row's error that the other far rows must predict
    settling_turns: int = 6  # at most, of ascent and taming; each brings a wild row several times nearer
    # Chains and sweeps, for few rows and for more: enough to find what stands out from the noise.
    sparse_pilots: tuple[tuple[int, int], ...] = ((2, 30), (1, 15))
    cheap_rows: int = 300  # up to here a dense component is cheap: it needs no gradients, and a pilot may hold it
    newton_steps: int = 6
    evidence_sweeps: int = 8
    # For many-way terms an ascent does the work, and sweeps settle any latent variables. Log odds grow more slowly.
    dense_pilots: tuple[tuple[int, int], ...] = ((1, 3), (1, 10))
    leading_scale: float = 0.35  # of the largest A: columns above it are tried as one component
    margin: float = 3.5  # by which components must win in log evidence; none at all gain about 3 by having fewer scales
    margin_per_row: float = 0.03  # and by this, since a smaller gain predicts no better, and components mix worse
    sparse_error: float = 1.1  # and their leave-one-out error may be at most this many times the many-way terms'
    pilot_rows: int = 1000  # enough to tell the regimes apart, at a tenth of the cost of 2,500
    pilot_features: int = 200  # the most that a component of a larger pilot may have
    costly_sweeps: int = 4  # in a row, after which a dense component is no passing visitor, and gradients begin
    climb_steps: int = 8  # Fisher scoring seldom needs more than five
    small_gain: float = 0.5  # in log posterior; an ascent that gains less has come as near as a draw would be
    smallest_subsample: int = 500  # fewer rows miss effects that the whole table shows
    rescue_gap: float = 20.0  # in log posterior, besides one for each component: too far behind to catch up
    many_components: int = 20  # from here small blocks are refitted, at a cost that does not grow with K
    block_components: int = 7  # a block this size is cheap, and holds the components that share a column
    block_proposals: int = 30  # they then cost about as much as joining the block back
    pair_screen_work: float = 0.18  # for all searches of pairs, of which there are 12 to 50
    curved_screen_work: float = 0.15  # a search may include quadratic terms within this
    most_pair_products: float = 6e10  # rows × columns² in one search, which then takes about a second
    most_multipliers: int = 16  # active sets that each search for partners tries
    most_screened_rows: int = 50_000  # more add no power that matters
    screen_cells: int = 15_000_000  # a small table gets polynomials of higher degree, which see oscillating effects


TUNING = Tuning()
