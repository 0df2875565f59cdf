"""NEF, TALOS and NMR-STAR: the names of atoms going in, and valid files coming out."""

import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from nearwise.shifts import read_shifts, write_nef, write_star
from nearwise.shifts._measured import tidy

KEY = ["res_name", "atom"]


@pytest.fixture
def predicted():
    residues = {
        ("A", 0, "", "GLY"): "H HA2 HA3",
        ("A", 1, "", "VAL"): "CA HB CG1 HG1 CG2 HG2",
        ("A", 1, "A", "PHE"): "HB2 HB3 HD1 HD2 HZ",
        ("A", 5, "", "ILE"): "HG12 HG13 HD1",
        ("PROB", 7, "", "ASN"): "N HD21 HD22",
    }
    rows = [(*place, atom) for place, atoms in residues.items() for atom in atoms.split()]
    table = pd.DataFrame(rows, columns=["chain", "res_num", "ins_code", *KEY])
    return table.assign(protein_id="my protein", shift_ppm=table.index / 8, uncertainty_ppm=0.25)


@pytest.mark.parametrize(
    ("residue", "given", "names"),
    [
        ("ALA", "HB1 HB2 HB3 HB% MB QB 1HB", "HB"),
        ("LEU", "HD11 HDx% MD1 QD1", "HD1"),
        ("LEU", "HD% QQD", "HD1 HD2"),
        ("LEU", "CDy", "CD2"),
        ("SER", "HBx 1HB", "HB2"),
        ("SER", "HBy HB1 2HB", "HB3"),
        ("SER", "HB* QB HB#", "HB2 HB3"),
        ("ILE", "HG1x 1HG1", "HG12"),
        ("ILE", "HG21 HG2%", "HG2"),
        ("ASN", "HD2y", "HD22"),
        ("TYR", "QE HE%", "HE1 HE2"),
        ("TRP", "HE3", "HE3"),
        ("ASN", "ND2", "ND2"),
    ],
)
def test_each_programs_atom_names_become_iupacs(residue, given, names):
    for atom in given.split():
        table = pd.DataFrame({"res_num": [1], "res_name": residue, "atom": atom, "shift_ppm": 1})
        assert tidy(table, "table", True).atom.tolist() == names.split(), atom


def test_a_talos_table_is_read(tmp_path):
    lines = ["REMARK made up", "DATA SEQUENCE MQc", "VARS RESID RESNAME ATOMNAME SHIFT"]
    lines += ["FORMAT %4d %1s %4s %8.3f", "", "2 Q HN 8.9", "# a note", "3 c CB 41", "3 c N 9999.0"]
    (tmp_path / "a.tab").write_text("\n".join(lines))
    found = read_shifts(tmp_path / "a.tab")[["res_num", *KEY, "shift_ppm"]]
    assert found.to_numpy().tolist() == [[2, "GLN", "H", 8.9], [3, "CYS", "CB", 41]]
    (tmp_path / "a.tab").write_text("\n".join([*lines, "4 A CA"]))
    with pytest.raises(ValueError, match=r"a\.tab, line 10"):
        read_shifts(tmp_path / "a.tab")


@pytest.mark.parametrize(("write", "name"), [(write_star, "a.str"), (write_nef, "a.nef")])
def test_what_is_written_reads_back(write, name, predicted, tmp_path):
    write(predicted, tmp_path / name)
    columns = ["chain", *KEY, "shift_ppm"]
    back = read_shifts(tmp_path / name, side_chains=True)
    assert back[columns].to_numpy().tolist() == predicted[columns].to_numpy().tolist()
    write(back, tmp_path / name)  # now as measured shifts
    pd.testing.assert_frame_equal(read_shifts(tmp_path / name, side_chains=True), back)
    assert (back.shift_error_ppm == 0.25).all()


def test_star_is_as_the_dictionary_says(predicted, tmp_path):
    pynmrstar = pytest.importorskip("pynmrstar")
    dictionary = Path(pynmrstar.__file__).parent / "reference_files/xlschem_ann.csv"
    schema = pynmrstar.Schema(str(dictionary))  # the default one is downloaded
    write_star(predicted, tmp_path / "a.str")
    (frame,) = entry = pynmrstar.Entry.from_file(str(tmp_path / "a.str"))
    assert entry.validate(schema=schema) == []
    for own in schema.schema.values():
        ours = re.fullmatch(
            r"_(Assigned_chem_shift_list|Atom_chem_shift)\.(?!Sf_ID)\w+", own["Tag"]
        )
        assert not ours or own["Nullable"] or "." not in (frame.get_tag(own["Tag"]) or ["."])
    rows = frame[0].get_tag(["Comp_ID", "Atom_ID", "Auth_seq_ID", "PDB_ins_code", "Ambiguity_code"])
    assert ["PHE", "HD1", "1", "A", "3"] in rows
    assert [row[1] for row in rows if row[0] == "ILE"] == ["HG12", "HG13", "HD11", "HD12", "HD13"]
    text = (tmp_path / "a.str").read_text().replace("_Atom_chem_shift", "_Theoretical_chem_shift")
    (tmp_path / "b.str").write_text(text)
    assert len(read_shifts(tmp_path / "b.str", side_chains=True)) == len(predicted)


def test_nef_has_its_frames_and_holds_one_protein(predicted, tmp_path):
    pynmrstar = pytest.importorskip("pynmrstar")
    write_nef(predicted, tmp_path / "a.nef")
    entry = pynmrstar.Entry.from_file(str(tmp_path / "a.nef"))
    assert entry.validate(validate_schema=False) == []
    assert entry.get_tag("_nef_sequence.sequence_code") == ["0", "1", "1A", "5", "7"]
    assert entry.get_tag("_nef_sequence.linking") == ["start", "middle", "break", "end", "single"]
    assert {"HAx", "HGy%", "HG1x", "HD1%"} < set(entry.get_tag("_nef_chemical_shift.atom_name"))
    with pytest.raises(ValueError, match="NEF holds one protein"):
        write_nef(pd.concat([predicted, predicted.assign(protein_id="b")]), tmp_path / "b.nef")


def test_only_the_residue_before_a_gap_is_a_break(tmp_path):
    pynmrstar = pytest.importorskip("pynmrstar")
    table = pd.DataFrame({"res_num": [1, 3, 4, 5, 8, 9], "res_name": "ALA", "atom": "CA"})
    write_nef(tidy(table.assign(shift_ppm=52), "table"), tmp_path / "a.nef")
    linking = pynmrstar.Entry.from_file(str(tmp_path / "a.nef")).get_tag("_nef_sequence.linking")
    assert linking == ["break", "middle", "middle", "break", "middle", "end"]


def test_a_list_keeps_its_errors_and_what_it_assigned_stereospecifically(tmp_path):
    pynmrstar = pytest.importorskip("pynmrstar")
    tags = ["Seq_ID", "Comp_ID", "Atom_ID", "Val", "Val_err", "Ambiguity_code"]
    rows = ["1 SER HB2 3.9 0.0004 1", "1 SER HB3 3.8 0.02 1", "2 SER HB2 3.7 . 2"]
    rows += ["2 SER HB3 3.6 0.02 2", "2 SER CA 58 0.3 5"]
    loop = ["data_a", "loop_", *(f"_Atom_chem_shift.{tag}" for tag in tags), *rows, "stop_"]
    (tmp_path / "a.str").write_text("\n".join(loop))
    shifts = read_shifts(tmp_path / "a.str", side_chains=True)
    write_star(shifts, tmp_path / "b.str")
    written = pynmrstar.Entry.from_file(str(tmp_path / "b.str"))[0][0].get_tag(tags[-2:])
    assert written == [row.split()[-2:] for row in rows]
    write_nef(shifts, tmp_path / "b.nef")
    (loop,) = pynmrstar.Entry.from_file(str(tmp_path / "b.nef"))[2]
    assert loop.get_tag("atom_name") == ["HB2", "HB3", "HBx", "HBy", "CA"]
    write_star(read_shifts(tmp_path / "b.nef", side_chains=True), tmp_path / "c.str")
    assert pynmrstar.Entry.from_file(str(tmp_path / "c.str"))[0][0].get_tag(tags[-2:]) == [
        *written[:4],
        ["0.3", "1"],
    ]


def test_a_real_nef_file_agrees_with_its_bmrb_entry(raw):
    nef, star = (read_shifts(raw / name) for name in ("ZR18_1pqx.nef.gz", "bmr5844.str"))
    both = nef.merge(star, on=["res_num", *KEY])
    assert len(both) > 0.95 * len(star)
    assert np.median(abs(both.shift_ppm_x - both.shift_ppm_y)) < 0.01
