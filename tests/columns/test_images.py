import io
import struct
import zlib

import numpy as np
import pandas as pd
import pytest
from made_images import drawn, write_shapes
from PIL import Image

import nearwise as nw
from nearwise._columns.encoder import Encoder
from nearwise._columns.image_features import describe
from nearwise._columns.image_files import described, thumbnail


@pytest.fixture
def wedge():
    return drawn("wedge", np.random.default_rng(0))


@pytest.fixture
def shapes(tmp_path):
    write_shapes(tmp_path / "shapes", 4)
    return nw.read_table(tmp_path / "shapes")


@pytest.mark.parametrize(
    ("orientation", "stored"),
    [(3, "ROTATE_180"), (6, "ROTATE_90"), (8, "ROTATE_270"), (2, "FLIP_LEFT_RIGHT")],
)
def test_a_turned_photograph_is_read_upright(tmp_path, wedge, orientation, stored):
    paths = [tmp_path / f"{name}.jpg" for name in ("upright", "tagged", "untagged")]
    turned, exif = wedge.transpose(Image.Transpose[stored]), Image.Exif()
    exif[0x0112] = orientation
    wedge.save(paths[0]), turned.save(paths[1], exif=exif), turned.save(paths[2])
    upright, tagged, untagged = described(paths)
    assert np.linalg.norm(tagged - upright) < 0.1 * np.linalg.norm(untagged - upright)
    small = Image.open(io.BytesIO(thumbnail(paths[1], 48)))
    assert small.size == (48, 36) and not small.getexif()


def test_every_mode_of_one_picture_is_read_alike(tmp_path, wedge):
    grey = np.asarray(wedge.convert("L"))
    clear = np.dstack([0 * grey, 0 * grey, 0 * grey, 255 - grey])  # black ink on nothing
    forms = {
        "grey.png": Image.fromarray(grey),
        "deep.png": Image.fromarray(grey.astype(np.uint16) * 257),
        "clear.png": Image.fromarray(clear),
        "print.tif": Image.fromarray(grey).convert("CMYK"),
        "palette.gif": Image.fromarray(grey).convert("P"),
        "other.png": drawn("disc", np.random.default_rng(0)),
    }
    for name, image in forms.items():
        image.save(tmp_path / name)
    first, *rest = described([tmp_path / name for name in forms])
    *alike, other = np.linalg.norm(np.array(rest) - first, axis=1)
    assert max(alike) < other / 3


@pytest.mark.parametrize(
    ("dtype", "white", "suffix"), [(np.uint16, 4095, "png"), (np.float32, 0.01, "tif")]
)
def test_deep_pictures_share_one_scale(tmp_path, dtype, white, suffix):
    shades = np.array([0, 0.2, 0.6, 1])
    for at, shade in enumerate(shades):
        Image.fromarray(np.full((8, 8), shade * white, dtype)).save(tmp_path / f"{at}.{suffix}")
    encoder = Encoder.fit(table := nw.read_table(tmp_path))
    np.testing.assert_allclose(16 * encoder.transform(table)[:, 0], shades, atol=0.005)
    np.testing.assert_allclose(16 * encoder.transform(table[1:2])[:, 0], 0.2, atol=0.005)


def test_a_white_drawing_on_nothing_shows(tmp_path, wedge):
    ink = 255 * (np.asarray(wedge.convert("L")) > 128).astype(np.uint8)
    Image.fromarray(np.dstack([np.full_like(ink, 255), ink])).save(tmp_path / "clear.png")
    Image.fromarray(ink).save(tmp_path / "black.png")
    clear, black = described([tmp_path / "clear.png", tmp_path / "black.png"])
    assert ink.any() and not ink.all()
    np.testing.assert_array_equal(clear, black)


def test_a_malformed_tag_neither_refuses_a_photograph_nor_leaves_it_turned(tmp_path, wedge):
    orientation, resolution = (0x0112, 3, 1, b"\x06\0\0\0"), (0x011A, 2, 4, b"72x\0")  # as text
    tags = b"".join(struct.pack("<HHI4s", *tag) for tag in (orientation, resolution))
    exif = b"Exif\0\0II*\0\x08\0\0\0\x02\0" + tags + bytes(4)
    wedge.transpose(Image.Transpose.ROTATE_90).save(tmp_path / "turned.png", exif=exif)
    wedge.save(tmp_path / "upright.png")
    np.testing.assert_array_equal(*described([tmp_path / "turned.png", tmp_path / "upright.png"]))


@pytest.mark.parametrize("eighth", range(8))
def test_a_slope_falls_in_the_bin_of_its_direction(eighth):
    rows, columns = np.indices((64, 64)) - 32
    slope = 128 + 2.5 * (np.sin(eighth * np.pi / 4) * rows + np.cos(eighth * np.pi / 4) * columns)
    edges = describe(np.dstack([slope.round().astype(np.uint8)] * 3))[-512:]
    assert set(edges.reshape(64, 8).argmax(axis=1)) == {eighth}


def test_a_folder_is_in_natural_order_and_names_what_it_skips(tmp_path, wedge):
    (tmp_path / "007").mkdir()
    for name in ("10.png", "2.png", "007/a.png", ".hidden.png"):
        wedge.save(tmp_path / name)
    (tmp_path / "cut.png").write_bytes((tmp_path / "2.png").read_bytes()[:200])
    (tmp_path / "notes.txt").write_text("hello")
    (tmp_path / "007/round").symlink_to(tmp_path)
    with pytest.warns(nw.NearwiseWarning, match=r"2 files .*: 'cut.png', 'notes.txt'\.$"):
        table = nw.read_table(tmp_path)
    assert table["path"].tolist() == ["2.png", "007/a.png", "10.png"]
    assert table["folder"].fillna("").tolist() == ["", "007", ""]


@pytest.mark.filterwarnings("ignore::PIL.Image.DecompressionBombWarning")
@pytest.mark.parametrize("side", [9000, 10_000, 60_000])
def test_a_huge_image_is_refused_by_its_header(tmp_path, wedge, side):
    wedge.save(path := tmp_path / "huge.png")
    data = path.read_bytes()
    header = data[12:16] + struct.pack(">II", side, side) + data[24:29]
    path.write_bytes(data[:12] + header + struct.pack(">I", zlib.crc32(header)) + data[33:])
    with pytest.raises(ValueError, match=r"huge.png has over 80,000,000 pixels"):
        nw.read_table(tmp_path)


def test_paths_start_at_their_table_and_keep_their_case(tmp_path, wedge, monkeypatch):
    wedge.save(tmp_path / "scan.png")
    if (tmp_path / "SCAN.png").exists():
        pytest.skip("This file system does not tell the two names apart.")
    drawn("disc", np.random.default_rng(0)).save(tmp_path / "SCAN.png")
    (tmp_path / "t.csv").write_text("n,scan\n1,scan.png\n2,SCAN.png\n3,lost.png\n4,\n")
    monkeypatch.chdir(tmp_path.parent)
    table = nw.read_table(tmp_path / "t.csv")[["scan"]]
    with pytest.warns(nw.NearwiseWarning, match="1 file that cannot be read: 'lost.png'"):
        rows = Encoder.fit(table).transform(table)[:, :-1]
    expected = described([tmp_path / "scan.png", tmp_path / "SCAN.png"])
    np.testing.assert_allclose(rows, [*expected, *[np.mean(expected, axis=0)] * 2], atol=1e-6)


@pytest.mark.filterwarnings("error")
def test_one_odd_picture_is_no_wild_cell(tmp_path, wedge):
    for at in range(60):
        Image.new("L", (8, 8), 100 + at % 7).save(tmp_path / f"{at}.png")
    wedge.save(tmp_path / "odd.png")
    encoder = Encoder.fit(table := nw.read_table(tmp_path))
    assert (encoder.training_rows(table) == encoder.transform(table)).all()


def test_names_of_files_that_are_not_there_stay_text():
    table = pd.DataFrame({"logo": ["a.png", "b.png"] * 3})
    assert Encoder.fit(table).column_types == {"logo": "category"}


def test_a_changed_file_is_read_again_and_lost_files_are_refused(tmp_path, shapes, wedge):
    encoder = Encoder.fit(shapes[["path"]])
    before = encoder.transform(shapes)
    wedge.save(tmp_path / "shapes" / shapes["path"][0])
    assert (encoder.transform(shapes) != before).any(axis=1).tolist() == [True] + [False] * 11
    with pytest.raises(ValueError, match="names no image that can be read"):
        encoder.transform(pd.DataFrame({"path": ["gone.jpg"]}))


def test_a_pretrained_model_encodes_the_images_beside_text(tmp_path, shapes):
    library, torch = pytest.importorskip("transformers"), pytest.importorskip("torch")
    folder, size = tmp_path / "tiny", {"height": 32, "width": 32}
    config = {"hidden_size": 16, "num_hidden_layers": 1, "num_attention_heads": 2, "image_size": 32}
    torch.manual_seed(0)
    network = library.ViTModel(library.ViTConfig(**config, intermediate_size=16)).eval()
    network.save_pretrained(folder)
    (folder / "preprocessor_config.json").write_text(
        pd.Series({"image_processor_type": "ViTImageProcessor", "size": size}).to_json()
    )
    X = shapes[["path"]].assign(note=[f"a picture of the number {at}" for at in range(12)])
    model = nw.MetricClassifier(nw.LFDA(), free_text=["note"], pretrained=folder)
    nw.save(model.fit(X, shapes["folder"]), tmp_path / "m.nw")
    rows = nw.load(tmp_path / "m.nw").encoder_.transform(X)

    image = Image.open(tmp_path / "shapes" / X["path"][1]).resize((32, 32), Image.BILINEAR)
    pixels = torch.tensor(np.array(image) / 127.5 - 1).float().permute(2, 0, 1)
    token = network(pixels[None]).last_hidden_state[0, 0].detach().numpy()
    np.testing.assert_allclose(rows[1, :16], token / np.linalg.norm(token), atol=1e-4)

    library.BertConfig(**config).save_pretrained(tmp_path / "words")
    with pytest.raises(ValueError, match="no encoder of images"):
        Encoder.fit(shapes[["path"]], pretrained=tmp_path / "words")
