"""Names and constants of the twenty amino acids and of the nuclei."""

LETTERS = "ARNDCQEGHILKMFPSTWYV"
NAMES = (
    *("ALA", "ARG", "ASN", "ASP", "CYS", "GLN", "GLU", "GLY", "HIS", "ILE"),
    *("LEU", "LYS", "MET", "PHE", "PRO", "SER", "THR", "TRP", "TYR", "VAL"),
)
UNKNOWN = "UNK"

NUCLEI = ("H", "HA", "N", "CA", "CB", "C")
ATOMS = ("H", "HA", "HA2", "HA3", "N", "CA", "CB", "C")
LACKING = {"H": "PRO", "CB": "GLY"}  # the residue that has no such atom

# Selenomethionine, and the names that simulation programs give to protonation states.
RESIDUE_ALIASES = {
    "MSE": "MET",
    **dict.fromkeys(("HID", "HIE", "HIP", "HSD", "HSE", "HSP"), "HIS"),
    **dict.fromkeys(("HISA", "HISB", "HISD", "HISE", "HISH", "HISP", "HIS1"), "HIS"),
    **dict.fromkeys(("CYX", "CYM", "CSS", "CYS1", "CYS2", "CYSH"), "CYS"),
    **dict.fromkeys(("ASH", "ASPH", "ASPP"), "ASP"),
    **dict.fromkeys(("GLH", "GLUH", "GLUP"), "GLU"),
    **dict.fromkeys(("LYN", "LSN", "LYSH", "LYSN", "LYP"), "LYS"),
    "ARGN": "ARG",
}
# Amber's residues at either end of a chain, such as NALA and CHIE.
RESIDUE_ALIASES |= {
    end + name: RESIDUE_ALIASES.get(name, name)
    for end in "NC"
    for name in (*NAMES, "HID", "HIE", "HIP", "CYX", "LYP")
}

# Water, and what is added to grow and freeze crystals: an NMR sample's protein does not bind them.
SOLVENT = frozenset(
    {"HOH", "DOD", "WAT", "H2O", "SOL", "TIP", "TIP3", "NA", "CL", "K", "BR", "IOD", "SOD", "CLA"}
    | {"SO4", "NO3", "ACT", "ACY", "FMT", "CIT", "FLC", "SCN", "AZI", "NH4", "IMD", "BME", "DMS"}
    | {"GOL", "EDO", "MPD", "MRD", "IPA", "EOH", "PEG", "PGE", "PG4", "1PE", "PE3", "PE4", "P6G"}
    | {"MES", "EPE", "TRS"}
    | {"TIP4", "TIP5", "TP3", "T3P", "T4P", "SPC", "SPCE", "HO4", "NA+", "CL-", "K+", "POT"}
)

# Each ring's atoms in order, and its current relative to benzene's.
_BENZENE = ("CG", "CD1", "CE1", "CZ", "CE2", "CD2")
RINGS: dict[str, list[tuple[tuple[str, ...], float]]] = {
    "PHE": [(_BENZENE, 1.0)],
    "TYR": [(_BENZENE, 0.84)],
    "HIS": [(("CG", "ND1", "CE1", "NE2", "CD2"), 0.9)],
    "TRP": [
        (("CG", "CD1", "NE1", "CE2", "CD2"), 1.04),
        (("CD2", "CE2", "CZ2", "CH2", "CZ3", "CE3"), 1.02),
    ],
}
PORPHYRIN = (
    *("NA", "C4A", "CHB", "C1B", "NB", "C4B", "CHC", "C1C"),
    *("NC", "C4C", "CHD", "C1D", "ND", "C4D", "CHA", "C1A"),
)

# The atoms that end the torsions chi 1, 2 and 3: a residue has at most one name of each line.
GAMMA = ("CG", "CG1", "OG", "OG1", "SG")
DELTA = ("CD", "CD1", "OD1", "ND1", "SD")
EPSILON = ("CE", "NE", "OE1")

# The side chains' formal charges near pH 7, shared among equivalent atoms.
CHARGES = {
    **{("ASP", name): -0.5 for name in ("OD1", "OD2")},
    **{("GLU", name): -0.5 for name in ("OE1", "OE2")},
    **{("ARG", name): 1 / 3 for name in ("NE", "NH1", "NH2")},
    ("LYS", "NZ"): 1.0,
}
