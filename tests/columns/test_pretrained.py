"""Pretrained encoders, on tiny models with random weights."""

import json

import numpy as np
import pandas as pd
import pytest
from PIL import Image

from nearwise._columns.encoder import Encoder

REASON = "the extra `pretrained` is not installed"
sentence_transformers = pytest.importorskip("sentence_transformers", reason=REASON)
transformers, torch = pytest.importorskip("transformers"), pytest.importorskip("torch")
TINY = {
    "hidden_size": 16,
    "num_hidden_layers": 1,
    "num_attention_heads": 2,
    "intermediate_size": 16,
}
WORDS = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", "query", ":", "good", "bad", "food"]


def embedded(folder, texts, dtype=torch.float32):
    torch.manual_seed(0)
    config = transformers.BertConfig(**TINY, vocab_size=len(WORDS), max_position_embeddings=32)
    transformers.BertModel(config).to(dtype).save_pretrained(folder)
    (folder / "vocab.txt").write_text("\n".join(WORDS))
    X = pd.DataFrame({"text": texts})
    return Encoder.fit(X, free_text=["text"], pretrained=folder).transform(X)


def test_e5_gets_its_prefix_and_others_do_not(tmp_path):
    for name, prefix in (("e5-tiny", "query: "), ("base5", "")):
        rows = embedded(tmp_path / name, ["good food", "bad"])
        model = sentence_transformers.SentenceTransformer(str(tmp_path / name))
        expected = model.encode([f"{prefix}good food", f"{prefix}bad"], normalize_embeddings=True)
        np.testing.assert_allclose(rows, expected, atol=1e-5)


def test_the_end_of_a_long_text_counts(tmp_path):
    good, bad = embedded(tmp_path, ["food " * 60 + 20 * word for word in ("good ", "bad ")])
    assert np.linalg.norm(good - bad) > 0.05


def test_bfloat16_weights(tmp_path):
    texts = ["good food", "bad"]
    half, full = (
        embedded(tmp_path / str(own), texts, own) for own in (torch.bfloat16, torch.float32)
    )
    np.testing.assert_allclose(half, full, atol=0.02)


@pytest.mark.parametrize(("family", "dtype"), [("ViT", torch.bfloat16), ("ViTMAE", torch.float32)])
def test_a_picture_is_seen_whole_and_the_same_each_time(tmp_path, family, dtype):
    config = getattr(transformers, f"{family}Config")(**TINY, image_size=32, patch_size=8)
    torch.manual_seed(0)
    getattr(transformers, f"{family}Model")(config).to(dtype).save_pretrained(tmp_path / "tiny")
    cropping = {"image_processor_type": "BitImageProcessor", "do_center_crop": True}
    cropping |= {"size": {"shortest_edge": 40}, "crop_size": {"height": 32, "width": 32}}
    (tmp_path / "tiny/preprocessor_config.json").write_text(json.dumps(cropping))
    picture = np.zeros((50, 150), np.uint8)
    for name, edge in (("plain", 0), ("again", 0), ("marked", 255)):
        picture[:, :30] = edge
        Image.fromarray(picture).save(tmp_path / f"{name}.png")
    X = pd.DataFrame({"path": [f"{tmp_path}/{name}.png" for name in ("plain", "again", "marked")]})
    plain, again, marked = Encoder.fit(X, pretrained=tmp_path / "tiny").transform(X)
    assert np.linalg.norm(plain - again) < 1e-5 < 1e-2 < np.linalg.norm(plain - marked)
