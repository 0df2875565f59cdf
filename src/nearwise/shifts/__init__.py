"""NMR chemical shifts of a protein, predicted from its structure.

Reading structures needs the extra ``shifts``.
"""

from nearwise.shifts._evaluation import Evaluation
from nearwise.shifts._measured import read_shifts
from nearwise.shifts._predictor import ShiftPredictor
from nearwise.shifts._star_writer import write_nef, write_star

__all__ = ["Evaluation", "ShiftPredictor", "read_shifts", "write_nef", "write_star"]
