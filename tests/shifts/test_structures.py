import gzip

import gemmi
import numpy as np
import pandas as pd
import pytest
from made_proteins import moved, pdb_text

from nearwise import NearwiseWarning
from nearwise.shifts import _text
from nearwise.shifts._structure_files import read_models


def assert_same(structure, expected):
    pd.testing.assert_frame_equal(structure.residues, expected.residues)
    assert structure.name.tolist() == expected.name.tolist()
    np.testing.assert_allclose(structure.xyz, expected.xyz)


def cif_text(atoms):
    parsed = gemmi.read_pdb_string(pdb_text(atoms))
    parsed.setup_entities()
    return parsed.make_mmcif_document().as_string()


@pytest.mark.parametrize("name", ["a.cif", "a.cif.gz", "a.ent.gz", "a.pdbH"])
def test_every_format_gives_the_same_structure(name, atoms, structure_of, tmp_path):
    text = (cif_text if "cif" in name else pdb_text)(atoms).replace("\n", "\r\n").encode()
    (tmp_path / name).write_bytes(gzip.compress(text) if name.endswith("gz") else text)
    assert_same(next(read_models(tmp_path / name)), structure_of(atoms))


def test_hydrogens_of_any_name_and_solvent_change_nothing(atoms, structure_of):
    alpha = atoms[atoms.atom == "CA"]
    extra = [moved(alpha, (1, 0, 0), atom=name) for name in ("H", "HA2", "1HA", "2HB", "D")]
    water = moved(alpha[:3], (0, 3, 0), atom="O", res_name="HOH", res_num=[501, 502, 503])
    full = pd.concat([atoms, *extra, water]).sort_values("res_num", kind="stable")
    assert_same(structure_of(full), structure_of(atoms))


def test_the_most_occupied_alternate_location_is_taken(atoms, structure_of):
    side = (atoms.res_num == 5) & ~atoms.atom.isin(["N", "C"])
    minor = moved(atoms[side], (0.5, 0, 0), alt="A", occupancy=0.3)
    major = atoms[side].assign(alt="B", occupancy=0.7)
    both = structure_of(
        pd.concat([atoms[~side], minor, major]).sort_values("res_num", kind="stable")
    )
    np.testing.assert_allclose(both.atom("CA"), structure_of(atoms).atom("CA"))
    assert len(both.xyz) == len(atoms)


def test_bonds_and_not_numbers_decide_where_a_chain_breaks(atoms, structure_of):
    jumped = atoms.assign(res_num=atoms.res_num + 50 * (atoms.res_num > 10))
    assert not structure_of(jumped).segment.any()
    assert np.bincount(structure_of(atoms[atoms.res_num != 10]).segment).tolist() == [9, 30]


def test_of_two_residues_at_one_place_the_first_is_taken(atoms, structure_of):
    other = moved(atoms[atoms.res_num == 5], (0.5, 0, 0), res_name="SEP", alt="B")
    both = pd.concat([atoms, other]).sort_values("res_num", kind="stable")
    assert_same(structure_of(both), structure_of(atoms))


def test_numbers_past_9999_and_ions_without_an_element_are_read(atoms, tmp_path):
    ions = [
        f"HETATM    1 {atom} {name:>3} A{number}    {at:8.3f}  50.000  50.000"
        for at, (atom, name, number) in enumerate([(" ZN ", "ZN", "A000"), ("CAL ", "CAL", "A001")])
    ]
    (tmp_path / "a.pdb").write_text(pdb_text(atoms).replace("ENDMDL", "\n".join([*ions, "ENDMDL"])))
    found = next(read_models(tmp_path / "a.pdb"))
    assert found.residues.res_num[-2:].tolist() == [10000, 10001]
    assert found.element[-2:].tolist() == ["M", "M"]


def test_an_end_record_parts_models_only_if_the_atoms_start_again(atoms, tmp_path):
    first, second = (
        [line for line in pdb_text(own).splitlines() if line.startswith("ATOM")] + ["END"]
        for own in (atoms, moved(atoms, (0, 90, 0), chain="B"))
    )
    (tmp_path / "a.pdb").write_text("\n".join(2 * (first + second)))
    found = [(own.number, own.chains()) for own in read_models(tmp_path / "a.pdb")]
    assert found == [(1, ["A", "B"]), (2, ["A", "B"])]


def test_a_coordinate_that_overflowed_is_refused(atoms, tmp_path):
    lines = pdb_text(atoms).splitlines()
    lines[9] = f"{lines[9][:30]}********{lines[9][38:]}"
    (tmp_path / "a.pdb").write_text("\n".join(lines))
    with pytest.raises(ValueError, match=r"damaged: a line reads 'ATOM      8"):
        next(read_models(tmp_path / "a.pdb"))


def test_an_orphan_anisou_record_is_passed_over(atoms, structure_of, tmp_path):
    orphan = "ANISOU    1  H   ALA A   1     1000   1000   1000      0      0      0       H\n"
    (tmp_path / "a.pdb").write_text(pdb_text(atoms).replace("ATOM", orphan + "ATOM", 1))
    assert_same(next(read_models(tmp_path / "a.pdb")), structure_of(atoms))


@pytest.mark.parametrize("kind", ["pdb", "pdb at a line's end", "cif", "gz"])
def test_a_truncated_file_is_refused(kind, atoms, tmp_path):
    text = (cif_text if kind == "cif" else pdb_text)(atoms).encode()
    cut = text.index(b"\n", len(text) * 3 // 4) + (1 if "line" in kind else 20)
    path = tmp_path / f"cut.{kind[:3]}"
    path.write_bytes(gzip.compress(text)[:900] if kind == "gz" else text[:cut])
    with pytest.raises(ValueError, match=r"cut\.\w+ is truncated"):
        next(read_models(path))


def test_a_bare_list_of_atoms_is_read_with_a_warning(atoms, structure_of, tmp_path):
    lines = [line for line in pdb_text(atoms).splitlines() if line.startswith("ATOM")]
    (tmp_path / "bare.pdb").write_text("\n".join(lines))
    with pytest.warns(NearwiseWarning, match="no END record"):
        assert_same(next(read_models(tmp_path / "bare.pdb")), structure_of(atoms))


def test_a_file_with_no_protein_is_refused(atoms, tmp_path):
    water, trace = atoms.assign(res_name="HOH"), atoms[atoms.atom == "CA"].reset_index()
    for text in ("", "a,b\n1,2\n", "data_x\n_entry.id x\n", pdb_text(water), pdb_text(trace)):
        (tmp_path / "none.pdb").write_text(text)
        with pytest.raises(ValueError, match=r"none\.pdb holds no protein"):
            next(read_models(tmp_path / "none.pdb"))


def test_a_file_past_the_limit_is_refused(atoms, pdb, monkeypatch):
    monkeypatch.setattr(_text, "MAX_BYTES", 1000)
    with pytest.raises(ValueError, match="holds over"):
        next(read_models(pdb(atoms, name="big.pdb.gz")))
