"""Format 2's parts for the encoders of columns.

Its models go on reading cells as they were fitted on them: clocks in UTC, two-digit years up to
2039, scikit-learn's n-grams, each deep picture in its own range, and pretrained models that cut.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
from scipy import sparse

from nearwise._columns.image_files import deep_values
from nearwise._columns.kinds.image import ImageEncoder
from nearwise._columns.ngrams import HASHES, Ngrams
from nearwise._columns.pretrained import PretrainedImages, PretrainedText
from nearwise._io.model_tree import Part
from nearwise._utils.schema import stored
from nearwise._utils.types import Array, Matrix


@stored("format-2-ngrams")
class LatinNgrams(Ngrams):
    """Those of a text's first 5,000 characters, with every mark taken for an accent."""

    def count(self, texts: list[str]) -> Matrix:
        from sklearn.feature_extraction.text import HashingVectorizer

        settings = {"n_features": HASHES, "alternate_sign": False, "norm": None}
        settings |= {"strip_accents": "unicode"}  # type: ignore[dict-item]
        words = HashingVectorizer(token_pattern=r"\w+", ngram_range=(1, 2), **settings)
        runs = HashingVectorizer(analyzer="char_wb", ngram_range=self.runs, **settings)
        cut = [text[:5000] for text in texts] or [""]
        both = sparse.hstack([words.transform(cut), runs.transform(cut)], format="csr")
        return sparse.csr_array(both)[: len(texts)]


@stored("format-2-image-column")
class StretchedImages(ImageEncoder):
    @property
    def paint(self) -> Callable[[Any], Any]:
        return _stretched_on_white


def _stretched_on_white(image: Any) -> Any:
    from PIL import Image

    if (values := deep_values(image)) is not None:
        values = (values - values.min()) * (255 / (np.ptp(values) or 1))
        image = Image.fromarray(values.round().astype(np.uint8))
    if image.has_transparency_data:
        image = Image.alpha_composite(Image.new("RGBA", image.size, "white"), image.convert("RGBA"))
    return image.convert("RGB")


@stored("format-2-pretrained-text")
class TruncatedText(PretrainedText):
    @classmethod
    def encode(cls, model: Any, items: list[str]) -> list[Array]:
        return list(model[0].encode(items, normalize_embeddings=True, show_progress_bar=False))


@stored("format-2-pretrained-images")
class CroppedImages(PretrainedImages):
    @classmethod
    def pixels(cls, processor: Any, images: list[Any]) -> Any:
        small = []
        for image in images:
            short = min(image.size)
            size = [round(min(side, 4 * short) * min(1, cls.side / short)) for side in image.size]
            small.append(image.resize(size, reducing_gap=3))
        return processor(images=small, return_tensors="pt")


def _encoder(part: Part) -> Part:
    conventions = {}
    for name, kind in part.fields["column_types"].items():
        old, is_timed = part.fields["conventions"].get(name), kind in ("date", "time")
        has_way = kind in ("number", "date")
        if old or is_timed:
            fields = {
                "way": old if has_way else None,
                "labels": old.split() if old and not has_way else [],
                "is_flag": False,
                "last_year": 2039 if is_timed else None,
                "zone": "UTC" if is_timed else None,
            }
            conventions[name] = Part("convention", fields)
    return Part(part.tag, part.fields | {"conventions": conventions})


def _retired(part: Part) -> Part:
    fields = {key: value for key, value in part.fields.items() if key != "longest"}
    added = {"shades": (0, 1)} if part.tag == "image-column" else {}
    return Part(f"format-2-{part.tag}", fields | added)


def _ticks(part: Part) -> Part:
    return Part(part.tag, part.fields | {"is_complete": True, "rare": [], "weights": None})


UPGRADES: dict[str, Callable[[Part], Part]] = {
    "encoder": _encoder,
    "ticks-column": _ticks,
    **dict.fromkeys(["ngrams", "image-column", "pretrained-text", "pretrained-images"], _retired),
}
