"""Format 1's models of chemical shifts."""

from nearwise._io.upgrades.format_1.shared import Plain, Special

PLAIN: Plain = {
    "ShiftPredictor": (
        "ShiftPredictor",
        "n_shifts_ skipped_ _nuclei _splitting _version _residues _unmatched",
        {},
    ),
    "Contributions": ("shift-contributions", "kinds weights centre bounds", {}),
    "NucleusShifts": (
        "nucleus-shifts",
        "nucleus means contributions regressor offset_spread residue kind shift rows",
        {},
    ),
    "GlycineSplitting": ("glycine-splitting", "mean error contributions", {}),
}
SPECIAL: Special = {}
