"""The four questions that a summary opens with, answered for a reader who knows no Gaussian process."""

from dataclasses import dataclass, field
from typing import Any

from addgp._util.text import number, percent, printable
from addgp.interpret.checks import MOST_UNRELIABLE
from addgp.report.facts import STRAIGHT_SHAPES
from addgp.report.mixture import mixture_sentences
from addgp.report.scores import COVERAGE
from addgp.report.words import alike, counted, listed

Facts = dict[str, Any]
MOST_SIZES, MOST_SETS, MOST_GROSS_ERRORS, FEW_NAMES = 6, 5, 3, 4
NOTABLE_SHARE, CANCELLING_SHARE = 0.05, 2.0
LIKELY, SURE = 0.75, 0.9
FEWEST_EFFECTIVE_DRAWS = 100


@dataclass(frozen=True)
class Size:
    """A line about one term. `bar` has the lower limit, mean and upper limit, over the largest of all the lines'."""

    name: str
    text: str
    bar: tuple[float, float, float] | None = None

    def __str__(self) -> str:
        return f"{self.name} {self.text}"


@dataclass(frozen=True)
class Answer:
    """`verdict` is a few words, and `lead` the sentence before `sizes`. `tone` is "good", "care", "bad" or none."""

    question: str
    verdict: str
    more: list[str]
    lead: str = ""
    sizes: list[Size] = field(default_factory=list)
    tone: str = ""

    @property
    def sentences(self) -> list[str]:
        return [f"{self.question} {self.verdict}", *filter(None, [self.lead]), *map(str, self.sizes), *self.more]


def what_matters(f: Facts) -> Answer:
    selected, entries = [each["name"] for each in f["selected"]], f["sizes"]["predictors"][:MOST_SIZES]
    lines = [entry["name"] for entry in f["sizes"]["predictors"] if entry["name"] not in selected]
    counts = [f"{len(selected):,} of {counted(f['predictors'], 'predictor')}"] * bool(selected)
    counts += [f"{len(lines)} fitted as a straight line"] * bool(lines)
    rest = [name for name in selected + lines if name not in {entry["name"] for entry in entries}]
    more = [f"{'Also: ' * bool(entries)}{listed(rest)}."] * bool(rest)
    unsure = [f"{each['name']} ({each['probability']:.0%})" for each in f["selected"] if each["probability"] < SURE]
    more += [f"Less sure to matter: {listed(unsure, FEW_NAMES)}."] * bool(unsure) + _without_a_name(f)
    reach = max((abs(entry[end]) for entry in entries for end in ("lower", "upper")), default=0.0) or 1.0
    lead = f"How {f['measure']} changes with {'each' if len(entries) > 1 else 'it'}, averaged over the rest "
    lead += f"({f['level']:.0%} intervals):"
    return Answer(
        "What matters?",
        f"{', and '.join(counts) or 'No single predictor clearly does'}.",
        (more if more or entries else ["Effects too small to see in this many rows may still exist."])
        + mixture_sentences(f["mixture"]),
        lead * bool(entries),
        [Size(e["name"], _alone(f, e), (e["lower"] / reach, e["mean"] / reach, e["upper"] / reach)) for e in entries],
    )


def _without_a_name(f: Facts) -> list[str]:
    """What matters, though no one predictor surely does."""
    found = [
        f"One of these {len(group['names'])} matters, with probability {group['probability']:.2f}, and they are too "
        f"alike to say which: {listed(group['names'])}."
        for group in f["credible_sets"]
        if len(group["names"]) > 1
    ][:MOST_SETS]
    named = sum(effect["share"] for effect in f["effects"] if effect["probability"] > 0.5) if f["selected"] else 0.0
    spread = max((term["share"] for term in probable_terms(f)), default=0.0)
    if spread > named + NOTABLE_SHARE:
        found.append(f"Much is spread thinly over many predictors, which carry {percent(spread)} of the variation.")
    return found


def probable_terms(f: Facts) -> list[Facts]:
    """Of the optional terms that hold every predictor."""
    return [term for key, term in f.items() if key.endswith("_term") and term["probability"] > 0.5]


def _alone(f: Facts, entry: Facts) -> str:
    main: Facts = next((effect for effect in f["effects"] if effect["term"] == [entry["column"]]), {})
    with_others = [effect["share"] for effect in _interactions(f) if entry["column"] in effect["term"]]
    mostly_interacts = bool(with_others) and sum(with_others) > main.get("share", 0.0)
    if not entry["clear"] and (mostly_interacts or entry["sign_probability"] < LIKELY):
        return "shows no clear change over its usual values" + ", but it interacts" * bool(with_others)
    sign, unit = -1 if entry["mean"] < 0 else 1, " points" * f["measure_is_chance"]
    mean, *limits = _amounts(f, abs(entry["mean"]), *sorted([sign * entry["lower"], sign * entry["upper"]]))
    text = _move(entry) + "probably " * (not entry["clear"])
    text += f"{_direction(entry['mean'])} {mean}{unit} ({' to '.join(limits)})"
    if entry["outcomes"]:
        text += ", from {} to {}".format(*(map(_share, entry["outcomes"]) if unit else alike(*entry["outcomes"])))
    if mostly_interacts:
        return f"{text}; mostly it interacts"
    if len(entry["course"] or ()) > 1:
        return f"{text}; it {', then '.join(entry['course'])}"
    if entry["outcomes"] or entry["course"] is None:  # the effects' shapes are those behind the link
        return text
    shape = main.get("shape")
    return text + ", close to linear" * (shape in STRAIGHT_SHAPES) + ", along a curve" * (shape == "nonlinear")


def _amounts(f: Facts, *changes: float) -> list[str]:
    """A chance changes by percentage points."""
    return alike(*(100 * change for change in changes), digits=2) if f["measure_is_chance"] else alike(*changes)


def _move(entry: Facts) -> str:
    start, end = entry["texts"]
    return f"from {start} to {end}: " + f"class {printable(entry['class'])} " * (entry["class"] is not None)


def _direction(change: float) -> str:
    return "down by" if change < 0 else "up by"


def _interactions(f: Facts) -> list[Facts]:
    """The probable ones, the largest first."""
    probable = (effect for effect in f["effects"] if effect["probability"] > 0.5 and len(effect["term"]) > 1)
    return sorted(probable, key=lambda effect: -effect["share"])


def what_interacts(f: Facts) -> Answer:
    question, probable, unnamed, more = "What interacts?", _interactions(f), f["unnamed_share"], []
    if not f["may_interact"]:
        return Answer(question, "Not examined.", ["In this model no predictor's effect can depend on another."])
    if unnamed is None:
        more.append("There are too many predictors to tell which of them interact.")
    elif unnamed > 2 * f["min_share"]:
        more.append(f"Interactions of three or more, and small pairs, carry {percent(unnamed)} of the variation.")
    if not probable:
        plain = ["No predictor's effect is seen to depend on another."]
        return Answer(question, "No pair stands out." if more else "Nothing clearly does.", more or plain)
    told = [{entry["column"], entry["given"]["column"]} for entry in f["sizes"]["pairs"]]
    if rest := [effect["name"] for effect in probable if set(effect["term"]) not in told]:
        more.insert(0, f"{'Also: ' * bool(told)}{listed(rest, FEW_NAMES)}.")
    kind = "pair" if all(len(effect["term"]) == 2 for effect in probable) else "group"
    share = percent(max(sum(effect["share"] for effect in probable), 0.0))
    verdict = f"{counted(len(probable), kind)}, with {share} of the variation."
    lead = "The effect of one predictor depends on another:"
    return Answer(question, verdict, more, lead, [_paired(f, entry) for entry in f["sizes"]["pairs"]])


def _paired(f: Facts, entry: Facts) -> Size:
    given, amounts = entry["given"], _amounts(f, *map(abs, entry["changes"]))
    first, second = (f"{_direction(change)} {size}" for change, size in zip(entry["changes"], amounts, strict=True))
    (here, there), unit = given["texts"], " points" * f["measure_is_chance"]
    joint = "and" if len({change < 0 for change in entry["changes"]}) == 1 else "but"
    text = f"{_move(entry)}{first}{unit} where {given['name']} is {here}, {joint} {second} where it is {there}"
    return Size(entry["name"], text)


def how_well(f: Facts) -> Answer:
    question, s = "How well does it predict?", f["prediction"]
    if s is None:
        return Answer(question, "Not checked.", ["There are too few draws to predict each row from the others."])
    verdict, proof = _errors(s) if s["rmse"] is not None else _hits(s) if s["accuracy"] is not None else _ranks(f, s)
    more = [f"With each row predicted from the others, {proof}."]
    if s["wild_rows"]:
        of_all = "" if s["rmse_of_all"] is None else f"; over all rows it is {number(s['rmse_of_all'])}"
        more[0] += f" That leaves out {counted(s['wild_rows'], 'wild row')}{of_all}."
    if known := f["adjusted_for"] + f["groups"]:
        more[0] += f" It has the help of {listed(known, FEW_NAMES, ' and ')}."
    if noise := f["noise"]:
        along = f" with {listed(noise['names'], FEW_NAMES, ' and ')}" * bool(noise["names"])
        scale = "" if f["effects_on"] == printable(f["response"]) else f" in {f['effects_on']}"
        ends = f"from {number(noise['low'])} to {number(noise['high'])}"
        more.append(f"The noise varies{along}: its sd{scale} runs {ends}.")
    return Answer(question, verdict if s["beats_baseline"] else "Not clearly better than a plain guess.", more)


def _errors(s: Facts) -> tuple[str, str]:
    has_offset = s["baseline_uses_offset"]
    guess = "a guess from the offset alone" if has_offset else "always guessing the average"
    return (
        f"It explains {_share(s['r_squared'] or 0.0)} of the variation{' beyond the offset' * has_offset}.",
        f"the typical error ({'weighted ' * s['weighted']}RMSE) is {number(s['rmse'])}, against "
        f"{number(s['baseline_rmse'])} for {guess}",
    )


def _hits(s: Facts) -> tuple[str, str]:
    right, plain = _share(s["accuracy"]), _share(s["baseline_accuracy"])
    proof = f"it names the right class for {right} of rows, against {plain} for always guessing the commonest"
    if s["beats_baseline"] and s["concordance"] is not None:
        proof += f". It ranks two rows of different classes correctly {_against_a_coin(s)}"
    if s["accuracy"] > s["baseline_accuracy"] and right != plain:
        return f"It gets {right} of rows right.", proof
    return "Its probabilities beat a plain guess.", proof


def _ranks(f: Facts, s: Facts) -> tuple[str, str]:
    if not s["beats_baseline"]:
        return "", "it cannot be seen to rank two rows better than a coin would"
    verdict = f"It ranks {_share(s['concordance'])} of pairs of rows correctly."
    higher = "lasts longer" if f["likelihood"] == "survival" else "is higher"
    return verdict, f"it tells which of two rows {higher} {_against_a_coin(s)}"


def _against_a_coin(scores: Facts) -> str:
    return f"{_share(scores['concordance'])} of the time, against 50% for a coin"


def _share(share: float) -> str:
    """Rounding must not make a perfect score."""
    return f"{min(share, 0.999):.1%}" if 0.99 < share < 1 else percent(share)


def whether_to_trust(f: Facts, notes: int) -> Answer:
    """The reasons for a verdict come first."""
    checks = [(not f["converged"], _settling(f))]  # each with whether it is a cause for doubt
    if not f["complete"]:
        checks.append((True, "It was interrupted before its end."))
    if s := f["prediction"]:
        checks.append((s["uncertainty"] == "too small", f"Its stated uncertainty is {s['uncertainty']}: {_proof(s)}."))
        if s["unreliable_rows"] > MOST_UNRELIABLE * s["rows"]:
            rows = counted(s["unreliable_rows"], "single row")
            checks.append((True, f"It leans on {rows}, so the check of its predictions is rough."))
    if f["total_own_share"] > CANCELLING_SHARE:
        advice = "Single effects say little here, so rely on predictions and on contrasts between real rows."
        checks.append((True, f"Predictors are so correlated that their effects cancel. {advice}"))
    checks.sort(key=lambda check: not check[0])
    verdict, tone = ("With care.", "care") if checks[0][0] else ("Yes, as far as these checks can tell.", "good")
    if not f["converged"]:
        verdict, tone = "Not yet.", "bad"
    closing = "Effects are associations, and need not be causes."
    closing += f" See also the {counted(notes, 'note').removeprefix('1 ')} below." * bool(notes)
    reasons = [*(sentence for _, sentence in checks), *_gross_errors(f["outliers"]), closing]
    return Answer("Can it be trusted?", verdict, reasons, tone=tone)


def _settling(f: Facts) -> str:
    runs = f"its {f['chains']} separate runs" if f["chains"] > 1 else "the two halves of its run"
    if f["converged"] is None:
        return "The computation was too short to check. Run it with more draws."
    if f["converged"]:
        few = any(d["ess"] < FEWEST_EFFECTIVE_DRAWS for d in f["diagnostics"] if d["name"] != "K" and d["ess"])
        return f"The computation has settled: {runs} agree." + " More draws would steady the intervals." * few
    return (
        f"The computation has not settled: {runs} disagree, so probabilities and intervals are rough. Run it again "
        "with more warmup and draws."
    )


def _proof(s: Facts) -> str:
    if s["coverage"] is None:
        return f"it expected to get {_share(s['expected_accuracy'])} of rows right, and got {_share(s['accuracy'])}"
    return f"{COVERAGE:.0%} prediction intervals held {_share(s['coverage'])} of left-out rows"


def _gross_errors(wrong: list[Facts]) -> list[str]:
    rows = [
        f"row {printable(row['name'])} has {number(row['observed'])}, not about {number(row['expected'])}"
        for row in wrong[:MOST_GROSS_ERRORS]
    ]
    more = " The rest are in outliers()." * (len(wrong) > MOST_GROSS_ERRORS)
    return [f"Set aside as {counted(len(wrong), 'probable gross error')}: {'; '.join(rows)}.{more}"] * bool(wrong)
