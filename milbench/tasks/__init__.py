"""Classification, grading and survival."""

from milbench.tasks.classification import Classification, Grading
from milbench.tasks.survival import Survival

__all__ = ["Classification", "Grading", "Survival"]
