import os
from pathlib import Path

import pytest
from made_proteins import protein, write_pdb, write_training_set

from nearwise.shifts import ShiftPredictor
from nearwise.shifts._structure_files import read_models


@pytest.fixture(scope="session")
def training(tmp_path_factory):
    folder = tmp_path_factory.mktemp("training")
    write_training_set(folder)
    return folder


@pytest.fixture(scope="session")
def model(training):
    return ShiftPredictor(random_state=0).fit(training / "structures", training / "shifts.csv")


@pytest.fixture(scope="session")
def ready():
    return ShiftPredictor.pretrained()


@pytest.fixture(scope="session")
def raw():
    """The folder of files from the PDB, the BMRB and simulations."""
    beside = Path(__file__).parents[3] / "shared/data"
    folder = Path(os.environ.get("NEARWISE_DATA", beside)) / "shifts/raw"
    if not folder.is_dir():
        pytest.skip("The public protein files are absent. NEARWISE_DATA names their folder.")
    return folder


@pytest.fixture(scope="session")
def unseen():
    """The atoms and the shifts of a protein that the model has not seen."""
    return protein(100)


@pytest.fixture
def atoms(unseen):
    return unseen[0].copy()


@pytest.fixture
def shifts(unseen):
    return unseen[1].copy()


@pytest.fixture
def pdb(tmp_path):
    """Writes models, and gives the file."""
    return lambda *models, name="new.pdb": write_pdb(tmp_path / name, *models)


@pytest.fixture
def structure_of(pdb):
    return lambda atoms: next(read_models(pdb(atoms)))
