"""Which methods meet which problems."""

from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import NamedTuple

from experiments.benchmark.problems import Split, published_split, synthetic, table, with_outliers

NARROW_TABLES = ["concrete", "energy", "autompg", "ozone", "hitters", "wine_red", "kin8nm"]
WIDE_TABLES = ["eyedata", "tecator", "cookie"]
ROUGH_TABLES = [
    *("fish_toxicity", "fuel_economy", "cpu_act", "strikes", "cps_wages", "saratoga", "birthwt", "meuse"),
    *("gas_sensors", "student_por", "crime", "aquatic_dragon", "wheat", "soil_nir"),
]
TRIAL_TABLES = ["chem_yield", "permeability", "cpus", "servo", "nir_glucose", "colon", "building"]
HELD_OUT_TABLES = ["biomass", "car_prices", "airquality", "pac", "ash", "yeast", "mice"]


class Case(NamedTuple):
    problem: str
    load: Callable[[int], Split]
    methods: list[str]
    seeds: int = 3


def suites(data: Path) -> dict[str, list[Case]]:
    ours = ["addgp", "DART"]
    race = [*ours, "addgp 1×(10+5)", "addgp 1×(20+25)", "addgp 2×(30+60)", "DART 250", "stochtree"]
    on_tables = ["adaptive", "CatBoost", "ridge", "lasso", "ARD GP"]
    classifiers = ["adaptive bernoulli", "CatBoost classifier", "EBM classifier", "logistic"]
    return {
        "synthetic": [
            _synthetic("friedman", 500, 1000, [*ours, "adaptive", "compound"]),
            _synthetic("pure", 500, 1000, [*ours, "adaptive", "compound"]),
            _synthetic("many", 1000, 1000, [*ours, "adaptive"]),
            _synthetic("friedman", 100, 1000, [*ours, "adaptive"]),
            _synthetic("stairs", 500, 100, [*ours, "adaptive"]),
        ],
        "race": [_synthetic(name, 500, 1000, race) for name in ("friedman", "pure")],
        "scale": [
            _synthetic("friedman", 100_000, 100, ours, 1),
            _synthetic("pure", 500, 10_000, ours, 1),
            _synthetic("crowd", 5000, 1000, ours, 1),
            _synthetic("friedman", 500, 10_000, ["addgp"], 1),
            _synthetic("friedman", 500, 100_000, ["addgp"], 1),
            _synthetic("friedman", 1_000_000, 20, ["addgp"], 1),
        ],
        "tables": [
            *(Case(name, partial(table, data, name), [*on_tables, "DART", "EBM"]) for name in NARROW_TABLES),
            *(Case(name, partial(table, data, name), [*on_tables, "DART"]) for name in WIDE_TABLES),
        ],
        "fourteen": [
            Case(
                name,
                partial(table, data, name, most_rows=1000),
                [*on_tables[:4], "DART", "extra trees", "adaptive 1×(10+10)"],
            )
            for name in ROUGH_TABLES
        ],
        "seeds": [
            Case(name, partial(table, data, name, most_rows=1000), ["adaptive, two seeds"], 1) for name in ROUGH_TABLES
        ],
        "more": [
            *(Case(name, partial(table, data, name), on_tables) for name in TRIAL_TABLES),
            *(Case(name, partial(table, data, name), on_tables) for name in HELD_OUT_TABLES),
        ],
        "splits": [
            Case(f"{name}, published", partial(published_split, data, name), ["adaptive"], 20)
            for name in ("concrete", "energy", "wine_red")
        ],
        "responses": [
            *(Case(name, partial(table, data, name), classifiers) for name in ("pima", "wdbc")),
            Case("doctor_visits", partial(table, data, "doctor_visits"), ["adaptive counts", "count GLM"]),
            _synthetic("friedman", 300, 20, ["adaptive"]),
            Case("friedman, n 300, p 20, outliers", _friedman_with_outliers, ["adaptive student", "adaptive"]),
        ],
        "large": [
            Case(f"{name}, all rows", partial(table, data, name, most_rows=None), ["adaptive, 2 jobs", "CatBoost"], 1)
            for name in ("ames", "power", "kin8nm", "california")
        ],
    }


def _synthetic(name: str, n: int, p: int, methods: list[str], seeds: int = 3) -> Case:
    return Case(f"{name}, n {n:,}, p {p:,}", partial(synthetic, name, n, p), methods, seeds)


def _friedman_with_outliers(seed: int) -> Split:
    return with_outliers(synthetic("friedman", 300, 20, seed), seed)
