"""Training: input scaling, budgets, solvers, augmentation and the recipe for each task."""

from intesn.errors import DataWarning
from intesn.training.fit import fit_network

__all__ = ["DataWarning", "fit_network"]
