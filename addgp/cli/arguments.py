"""The commands, their flags and their help."""

import argparse
from collections.abc import Callable
from pathlib import Path
from typing import Any

from addgp import __version__

_EXIT_CODES = """exit codes:
  0    done
  2    a mistake in the command, the table or the model file; the message names it
  3    a file could not be read or written, or memory ran out
  130  interrupted; fit saves the draws that it has, if any, and replaces no file"""
_SEVERAL: dict[str, Any] = {"nargs": "+", "action": "extend", "default": []}
_COLUMNS: dict[str, Any] = _SEVERAL | {"metavar": "COLUMN"}
_SEPARATORS = {"comma": ",", "semicolon": ";", "tab": "\t", "\\t": "\t", "space": " "}


def build_parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="addgp",
        description="Find which columns of a table matter for a target, which interact, and how sure that is.",
        epilog=f"`addgp COMMAND --help` lists a command's flags. Start with `addgp demo`.\n\n{_EXIT_CODES}",
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    parser.add_argument("--version", action="version", version=f"addgp {__version__}")
    commands = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")

    def command(name: str, purpose: str, example: str) -> argparse.ArgumentParser:
        added = commands.add_parser(
            name,
            help=purpose,
            description=f"{purpose[0].upper()}{purpose[1:]}.",
            epilog=f"example:\n  addgp {name} {example}\n\n{_EXIT_CODES}",
            formatter_class=argparse.RawDescriptionHelpFormatter,
        )
        added.add_argument("--json", action="store_true", help="print the result as JSON; messages stay on stderr")
        return added

    fit = command(
        "fit",
        "fit a table, save the model and print its summary",
        "houses.xlsx --target price --out houses.addgp --report houses.html",
    )
    _add_table(fit)
    fit.add_argument("--target", required=True, metavar="COLUMN", help="the column to explain")
    fit.add_argument("--out", required=True, type=Path, metavar="MODEL", help="where to save the model")
    _add_report(fit)
    _add_model(fit)
    _add_run(fit).add_argument(
        "--checkpoint", type=Path, metavar="FILE", help="keep progress here; the same command resumes from it"
    )
    _add_reading(fit)

    predict = command(
        "predict", "predict the rows of a table from a saved model", "houses.addgp new.csv --out prices.csv --keep id"
    )
    predict.add_argument("model", type=Path, metavar="MODEL", help="a file saved by `addgp fit`")
    _add_table(predict)
    predict.add_argument(
        "--out", required=True, type=Path, metavar="FILE.csv", help="gets mean, lower and upper for each row"
    )
    predict.add_argument("--level", type=_level, default=0.95, help="the interval's probability (default: 0.95)")
    predict.add_argument(
        "--no-noise",
        action="store_true",
        help="give the interval for the mean and not for a new value, as is always done for a probability",
    )
    predict.add_argument("--keep", **_COLUMNS, help="copy these columns, such as an identifier, to the output")
    predict.add_argument("--quantiles", **_SEVERAL, type=_level, metavar="Q", help="add these quantiles of a new value")
    predict.add_argument("--times", **_SEVERAL, type=float, metavar="T", help="add the chance of outliving each time")
    _add_about(predict)
    _add_reading(predict)

    summary = command("summary", "print the summary of a saved model", "houses.addgp --report houses.html")
    summary.add_argument("model", type=Path, metavar="MODEL", help="a file saved by `addgp fit`")
    _add_report(summary)

    contrast = command(
        "contrast",
        "give the effects of a saved model's exposures, together and one by one",
        "cohort.addgp --by sex --out contrasts.csv --plot contrasts.png",
    )
    _add_contrast(contrast)
    _add_about(contrast)
    _add_reading(contrast)

    suggest = command(
        "suggest", "suggest the next runs of an experiment from a saved model", "runs.addgp --n 4 --bounds heat=20:80"
    )
    _add_suggest(suggest)

    demo = command("demo", "fit a table of diabetes patients, hidden among 990 decoy columns", "--plot demo.png")
    demo.add_argument(
        "--plot", type=Path, default=Path("addgp-demo.png"), metavar="FILE", help="(default: addgp-demo.png)"
    )
    _add_run(demo)
    demo.set_defaults(seed=0)
    return parser


def _add_table(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "table", type=Path, metavar="TABLE", help="text such as CSV, a workbook, or a Parquet, Stata, SPSS or SAS file"
    )


def _add_report(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--report", type=Path, metavar="FILE.html", help="also write a report with plots")


def _add_about(parser: argparse.ArgumentParser) -> None:
    add = parser.add_mutually_exclusive_group().add_argument
    add("--label", metavar="LABEL", help="answer for the probability of this class")
    add("--time", type=float, metavar="T", help="answer for the probability of outliving this time")
    add("--horizon", type=float, metavar="T", help="answer for the mean time up to this one (default: the last)")


def _add_contrast(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("model", nargs="+", type=Path, metavar="MODEL", help="a file saved by `addgp fit`, or one per imputed table")
    add("--exposures", **_COLUMNS, help="the columns to move (default: every number that is not a confounder)")
    add("--from", dest="start", type=_quantile, default=0.25, metavar="Q", help="the first quantile (default: 0.25)")
    add("--to", dest="end", type=_quantile, default=0.75, metavar="Q", help="the second quantile (default: 0.75)")
    add("--by", metavar="COLUMN", help="give a result for each stratum of this column")
    add("--versus", metavar="STRATUM", help="with --by, give each other stratum's difference from this one")
    add("--over", dest="table", type=Path, metavar="TABLE", help="average over these rows, not the training rows")
    add("--survey-weights", metavar="COLUMN", help="the column of --over that has its rows' weights")
    add("--family", **_SEVERAL, metavar="NAME=COLUMN,...", help="a family of exposures, as in metals=lead,zinc")
    add("--level", type=_level, default=0.95, help="the interval's probability (default: 0.95)")
    add("--out", type=Path, metavar="FILE.csv", help="also write the contrasts as a table")
    add("--plot", type=Path, metavar="FILE", help="also draw them, as PNG, PDF or SVG")


def _add_suggest(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("model", type=Path, metavar="MODEL", help="a file saved by `addgp fit`")
    add(
        "--goal",
        choices=["maximize", "minimize", "learn"],
        default="maximize",
        help="seek a high target (default), a low one, or the runs that teach the most",
    )
    add("--n", type=_whole(1), default=1, metavar="N", help="how many runs to suggest (default: 1)")
    add("--bounds", **_SEVERAL, metavar="COLUMN=LOW:HIGH", help="the range to search in a column")
    add("--seed", type=_whole(0), metavar="S", help="the same seed gives the same result")
    add("--out", type=Path, metavar="FILE.csv", help="also write the runs as a table")


def _add_model(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument_group("model").add_argument
    add(
        "--prior",
        choices=["adaptive", "paper"],
        default="adaptive",
        help="the preset for real tables (default), or exactly the prior of Yang and Tokdar",
    )
    add(
        "--likelihood",
        choices=[
            "gaussian",
            "student",
            "bernoulli",
            "negative_binomial",
            "positive",
            "ordinal",
            "categorical",
            "survival",
        ],
        help="for measurements, those with heavy tails, two labels, counts, amounts, grades, several labels, or times "
        "to an event (default: a measurement, unless the target has labels)",
    )
    add("--event", metavar="LABEL", help="the label whose probability is modelled, or that of --status for an event")
    add("--order", **_SEVERAL, metavar="LABEL", help="the target's labels from lowest to highest")
    add("--status", metavar="COLUMN", help="for survival, whether the event happened at the target's time")
    add("--entry", metavar="COLUMN", help="for survival, the time at which each row came under observation")
    add("--upper", metavar="COLUMN", help="upper bounds, for a target of lower bounds; an empty cell is open")
    add(
        "--kernel",
        choices=["se", "matern52", "matern32", "matern12", "step"],
        help="the smoothness of effects, from smooth to rough (default: the prior's)",
    )
    add("--transform", action=argparse.BooleanOptionalAction, help="fit a skewed target on a log-like scale")
    add("--keep-copies", action="store_true", help="count repeated rows as separate measurements")
    add("--components", action="store_true", help="fit sparse components even where many-way terms do better")
    add("--drop", **_COLUMNS, help="leave these columns out")
    add("--only", **_COLUMNS, help="use only these columns as predictors")
    add("--categorical", **_COLUMNS, help="treat these columns' values as categories, even if they are numbers")
    add("--as-is", **_COLUMNS, help="clean nothing here: keep an identifier, a 999, letter case or numeric codes")
    add("--always", "--force", **_COLUMNS, help="confounders, adjusted for by a smooth effect")
    add("--linear-only", **_COLUMNS, help="these columns act through a straight line")
    add("--limits", **_SEVERAL, metavar="COLUMN=LIMIT", help="detection limits for cells such as ND that state none")
    add("--groups", **_COLUMNS, help="columns such as subject or site; each level gets a random intercept")
    add("--main-only", **_COLUMNS, help="these columns may not interact")
    add("--weights", metavar="COLUMN", help="row precisions: a row of weight 4 has half the noise")
    add("--exposure", metavar="COLUMN", help="for counts, the time or size over which each was taken")


def _add_run(parser: argparse.ArgumentParser) -> argparse._ArgumentGroup:
    group = parser.add_argument_group("run", "The default run length depends on the number of rows.")
    group.add_argument("--seed", type=_whole(0), metavar="N", help="the same seed gives the same result")
    group.add_argument("--draws", type=_whole(1), metavar="N", help="kept sweeps per chain")
    group.add_argument("--warmup", type=_whole(0), metavar="N", help="discarded sweeps per chain")
    group.add_argument("--chains", type=_whole(1), metavar="N", help="independent chains")
    group.add_argument("--jobs", type=_whole(-1), metavar="N", help="processes (default: 1); -1 uses every core")
    group.add_argument("--device", default="cpu", help="cuda or a GPU's number, for large tables (default: cpu)")
    group.add_argument("--quiet", action="store_true", help="show no progress bar")
    return group


def _add_reading(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument_group("reading the table", "A message names the flag when one is needed.").add_argument
    add("--separator", type=_separator, metavar="SEP", help="comma, semicolon, tab, space, or any one character")
    add("--encoding", default="utf-8-sig", metavar="NAME", help="such as cp1252 or utf-16 (default: UTF-8)")
    add("--sheet", metavar="NAME", help="the sheet of a workbook (default: the first visible one with a table)")
    add(
        "--transpose", action="store_true", help="the variables, such as genes, are in rows, and the samples in columns"
    )
    add("--header-row", type=_whole(0), metavar="N", help="the row with the column names, from 1; 0 if there is none")
    add("--skip-rows", type=_whole(1), **_SEVERAL, metavar="N", help="rows to leave out, such as a row of units")
    add("--decimal", type=_decimal, choices=["point", "comma"], help="the decimal mark, where 1,234 leaves it open")
    add("--dates", choices=["dmy", "mdy", "ymd"], help="the order in dates, where 01/02/2024 leaves it open")
    add("--first-year", type=_whole(1000), metavar="YEAR", help="the earliest year that two digits can mean")
    add("--missing", **_SEVERAL, metavar="[COLUMN=]VALUE", help="more ways to say missing, as in unknown or age=99")


def _whole(least: int) -> Callable[[str], int]:
    def parse(text: str) -> int:
        if not text.removeprefix("-").isdecimal() or int(text) < least:
            raise argparse.ArgumentTypeError(f"must be a whole number from {least}, not {text!r}")
        return int(text)

    return parse


def _level(text: str) -> float:
    if not text.replace(".", "", 1).isdecimal() or not 0 < float(text) < 1:
        raise argparse.ArgumentTypeError(f"must lie between 0 and 1, as in 0.9, not {text!r}")
    return float(text)


def _quantile(text: str) -> float:
    if not text.replace(".", "", 1).isdecimal() or float(text) > 1:
        raise argparse.ArgumentTypeError(f"must be a quantile from 0 to 1, as in 0.25, not {text!r}")
    return float(text)


def _separator(text: str) -> str:
    separator = _SEPARATORS.get(text, text)
    if len(separator) != 1 or separator in '"\r\n':
        raise argparse.ArgumentTypeError(f"must be comma, semicolon, tab, space or one character, not {text!r}")
    return separator


def _decimal(text: str) -> str:
    return {".": "point", ",": "comma"}.get(text, text)
