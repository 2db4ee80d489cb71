"""Matplotlib pictures of a posterior. Importing this package imports Matplotlib, so `Posterior` does it late."""

from addgp.plots.checks import plot_calibration, plot_residuals, plot_trace
from addgp.plots.contrasts import plot_joint_contrast, plot_mixture, plot_single_contrasts
from addgp.plots.effects import plot_effects
from addgp.plots.predictive import plot_predictive
from addgp.plots.rankings import plot_inclusion, plot_interactions
from addgp.plots.survival import plot_survival

__all__ = [
    "plot_calibration",
    "plot_effects",
    "plot_inclusion",
    "plot_interactions",
    "plot_joint_contrast",
    "plot_mixture",
    "plot_predictive",
    "plot_residuals",
    "plot_single_contrasts",
    "plot_survival",
    "plot_trace",
]
