"""Pretrained encoders of text and images, from the model hub or a folder.

A model holds only their names. They run in single precision, on a GPU where there is one.
"""

import math
import re
import threading
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import lru_cache
from itertools import pairwise
from pathlib import Path
from typing import Annotated, Any, ClassVar, Self

import numpy as np

from nearwise._columns.image_files import UnreadableImage, open_image
from nearwise._utils.blocks import slices
from nearwise._utils.messages import announce, import_extra, progress
from nearwise._utils.parallel import run_threads
from nearwise._utils.schema import stored
from nearwise._utils.types import Array

_MOST_REMEMBERED = 200_000  # embeddings, so that held-out fits do not make them again
_lock = threading.Lock()  # a tokenizer serves one thread at a time


@dataclass(frozen=True, eq=False)
class Pretrained:
    """An encoder by its name. A subclass loads it, and encodes its own sort of item."""

    noun: ClassVar[str]
    batch: ClassVar[int]

    name: Annotated[str, "name"]
    revision: Annotated[str | None, "revision"]  # the hub's commit; a folder has none
    probe: Annotated[Array, "probe: float[_]"]  # one embedding, to notice another model

    @classmethod
    def find(cls, name: Any) -> Self:
        name, revision = _resolve(name)
        return cls(name, revision, _loaded(cls, name, revision)[2])  # type: ignore[arg-type]

    def embed(self, items: Sequence[Any]) -> list[Any]:
        """Each item's embedding, of length 1, or None if it cannot be read."""
        model, known, probe = _loaded(type(self), self.name, self.revision)  # type: ignore[arg-type]
        if probe.shape != self.probe.shape or probe @ self.probe < 0.999:
            raise ValueError(
                f"{self.name} is no longer the encoder of this model. Restore it, or fit again."
            )
        with _lock:
            if len(known) > _MOST_REMEMBERED:
                known.clear()
            new = [item for item in dict.fromkeys(items) if item not in known]
            if len(new) > 4 * self.batch:
                progress(f"Embedding {len(new):,} {self.noun} with {self.name}")
            for block in slices(len(new), self.batch):
                known.update(zip(new[block], self.encode(model, new[block]), strict=True))
            return [known[item] for item in items]

    @classmethod
    def load(cls, name: str, settings: dict[str, Any]) -> tuple[Any, Array]:
        """The model, and its embedding of a made-up item."""
        raise NotImplementedError

    @classmethod
    def encode(cls, model: Any, items: list[Any]) -> list[Any]:
        raise NotImplementedError


@stored("pretrained-text")
class PretrainedText(Pretrained):
    """A sentence-transformers model. A long text is the mean of the pieces that fit it."""

    noun, batch = "texts", 512

    @classmethod
    def load(cls, name: str, settings: dict[str, Any]) -> tuple[Any, Array]:
        library = import_extra("sentence_transformers", "pretrained")
        network = library.SentenceTransformer(name, **settings).float()
        # E5 was trained with "query: " before each text, which its configuration seldom says.
        is_e5 = re.search(r"(?i)(^|[\W_])e5($|[\W_])", Path(name).name)
        model = network, "query: " if is_e5 or network.prompts.get("query") == "query: " else ""
        return model, cls.encode(model, ["A sentence by which an encoder is recognised."])[0]

    @classmethod
    def encode(cls, model: Any, items: list[str]) -> list[Array]:
        network, prefix = model
        pieces = [_pieces(network, text) for text in items]
        every = [prefix + piece for own in pieces for piece in own]
        found = network.encode(every, normalize_embeddings=True, show_progress_bar=False)
        weighed = found * np.array([[len(piece) + 1] for piece in every], np.float32)
        sums = np.add.reduceat(weighed, np.cumsum([0, *map(len, pieces[:-1])]))
        return list(sums / np.linalg.norm(sums, axis=1, keepdims=True).clip(1e-12))


def _pieces(network: Any, text: str) -> list[str]:
    """The text, cut evenly at its tokens so that each piece fits, with a prefix and the marks."""
    room = (network.max_seq_length or np.inf) - 8
    if len(text.encode("utf-8", "replace")) <= room:
        return [text]
    tokens = network.tokenizer(text, return_offsets_mapping=True, verbose=False)["offset_mapping"]
    starts = [start for start, end in tokens if end]
    step = math.ceil(len(starts) / math.ceil(len(starts) / room)) if starts else 1
    return [text[a:b] for a, b in pairwise([0, *starts[step::step], len(text)])]


@stored("pretrained-images")
class PretrainedImages(Pretrained):
    """A vision model of transformers. It sees the whole of each picture, scaled to its size."""

    noun, batch, side = "images", 16, 512

    @classmethod
    def load(cls, name: str, settings: dict[str, Any]) -> tuple[Any, Array]:
        from PIL import Image

        library, torch = (import_extra(own, "pretrained") for own in ("transformers", "torch"))
        if not encodes_images(name):
            raise ValueError("it is no encoder of images, as facebook/dinov2-small is")
        network = library.AutoModel.from_pretrained(name, **settings)
        network = getattr(network, "vision_model", network).float().eval()
        network.config.mask_ratio = 0.0  # ViT-MAE would hide patches at random
        network.to("cuda" if torch.cuda.is_available() else "cpu")
        model = network, library.AutoImageProcessor.from_pretrained(name, **settings)
        rows, columns = np.indices((224, 224))
        pattern = np.dstack([rows, columns, rows * columns // 16]).astype(np.uint8)
        return model, cls._pooled(model, [Image.fromarray(pattern)])[0]

    @classmethod
    def encode(cls, model: Any, items: list[Any]) -> list[Array | None]:
        """Each item is a file, its version, and how it is put in colour."""

        def opened(item: Any) -> Any:
            with suppress(UnreadableImage):
                return open_image(item[0], cls.side, item[2])
            return None

        images = run_threads(opened, items, None)
        readable = [image for image in images if image is not None]
        found = iter(cls._pooled(model, readable) if readable else ())
        return [None if image is None else next(found) for image in images]

    @classmethod
    def pixels(cls, processor: Any, images: list[Any]) -> Any:
        """A processor would crop the edges off, so it is only asked what size it makes."""
        made = processor(images=images[0].resize((64, 64)), return_tensors="pt")["pixel_values"]
        size = made.shape[-1], made.shape[-2]
        whole = [image.resize(size, processor.resample) for image in images]
        return processor(images=whole, do_resize=False, do_center_crop=False, return_tensors="pt")

    @classmethod
    def _pooled(cls, model: Any, images: list[Any]) -> Array:
        import torch

        network, processor = model
        pixels = cls.pixels(processor, images)["pixel_values"]
        with torch.inference_mode():
            out = network(pixel_values=pixels.to(network.device, network.dtype))
        # ViT's pooler is a layer that its classifiers never trained, so a class token comes first.
        states = out.last_hidden_state
        has_token = states.ndim == 3 and hasattr(getattr(network, "embeddings", 0), "cls_token")
        pooled = states[:, 0] if has_token else out.pooler_output.flatten(1)
        return np.asarray(torch.nn.functional.normalize(pooled).cpu().numpy())


def encodes_images(name: Any) -> bool:
    """Whether a model's configuration is that of images. Its weights are not fetched."""
    library, (name, revision) = import_extra("transformers", "pretrained"), _resolve(name)
    with suppress(OSError, ValueError):
        config = library.AutoConfig.from_pretrained(
            name, revision=revision, trust_remote_code=False
        )
        return hasattr(config, "num_channels") or hasattr(config, "vision_config")
    return False


def _resolve(name: Any, revision: str | None = None) -> tuple[str, str | None]:
    """A folder's full path, or a hub model's name and commit. A download is announced."""
    if not isinstance(name, str | Path):
        raise ValueError(f"pretrained must be a model's name or folder, not {name!r}.")
    if (folder := Path(name).expanduser()).is_dir():
        return str(folder.resolve()), None
    hub = import_extra("huggingface_hub", "pretrained")
    try:
        cached = hub.try_to_load_from_cache(str(name), "config.json", revision=revision)
        if not isinstance(cached, str):
            announce(f"Downloading the pretrained model {name}")
            cached = hub.hf_hub_download(str(name), "config.json", revision=revision)
    except (OSError, ValueError, hub.errors.HfHubHTTPError) as error:
        raise ValueError(
            f"The pretrained encoder {str(name)!r} is neither a folder nor a model that the hub "
            "gives. Check the name, such as sentence-transformers/all-MiniLM-L6-v2, and the "
            "connection."
        ) from error
    return str(name), Path(cached).parent.name


@lru_cache(maxsize=3)
def _loaded(
    kind: type[Pretrained], name: str, revision: str | None
) -> tuple[Any, dict[Any, Array | None], Array]:
    """The model, the embeddings that it has given, and the probe's. None of its code is run."""
    import_extra("transformers", "pretrained").utils.logging.disable_progress_bar()
    _resolve(name, revision)
    try:
        model, probe = kind.load(name, {"revision": revision, "trust_remote_code": False})
    except (OSError, ValueError, TypeError, AttributeError) as error:
        raise ValueError(f"{name} cannot be loaded for {kind.noun}: {error}") from error
    return model, {}, probe
