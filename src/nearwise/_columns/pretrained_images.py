"""Pretrained encoders of images, from the model hub or a folder. A model holds only their names."""

import threading
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import lru_cache
from pathlib import Path
from typing import Annotated, Any, Self

import numpy as np

from nearwise._columns.image_files import UnreadableImage, open_image, version_of
from nearwise._columns.pretrained import fetch, resolve
from nearwise._utils.blocks import slices
from nearwise._utils.messages import import_extra, progress
from nearwise._utils.parallel import run_threads
from nearwise._utils.schema import stored
from nearwise._utils.types import Array

_SIDE = 512  # to which a photograph is cut down, before the model's own resizing
_MOST_ASPECT = 4  # the model scales the short side up, which a thin strip could not afford
_BATCH, _SLOW_COUNT, _MOST_REMEMBERED = 16, 100, 100_000
_lock = threading.Lock()


@stored("pretrained-images")
@dataclass(frozen=True, eq=False)
class PretrainedImages:
    """A vision model of transformers. It runs on a GPU where there is one."""

    name: Annotated[str, "name"]
    revision: Annotated[str | None, "revision"]  # the hub's commit; a folder has none
    probe: Annotated[Array, "probe: float[_]"]  # one embedding, to notice another model

    @classmethod
    def find(cls, name: Any) -> Self:
        name, revision = resolve(name)
        return cls(name, revision, _load(name, revision)[1])

    def embed(self, paths: Sequence[Path]) -> list[Array | None]:
        """Each file's embedding, of length 1, or None if it cannot be read."""
        network, probe = _load(self.name, self.revision)
        if probe.shape != self.probe.shape or probe @ self.probe < 0.999:
            raise ValueError(
                f"{self.name} is no longer the encoder of this model. Restore it, or fit again."
            )
        keys, known = [(path, version_of(path)) for path in paths], network.known
        with _lock:
            if len(known) > _MOST_REMEMBERED:
                known.clear()
            new = [key for key in dict.fromkeys(keys) if key not in known]
            if len(new) > _SLOW_COUNT:
                progress(f"Embedding {len(new):,} images with {self.name}")
            for block in slices(len(new), _BATCH):
                opened = run_threads(_opened, [path for path, _ in new[block]], None)
                found = iter(network.encode([image for image in opened if image is not None]))
                for key, image in zip(new[block], opened, strict=True):
                    known[key] = None if image is None else next(found)
            return [known[key] for key in keys]


def encodes_images(name: Any) -> bool:
    """Whether a model's configuration is that of images. Its weights are not fetched."""
    library, (name, revision) = import_extra("transformers", "pretrained"), resolve(name)
    with suppress(OSError, ValueError):
        config = library.AutoConfig.from_pretrained(name, **fetch(name, revision))
        return hasattr(config, "num_channels") or hasattr(config, "vision_config")
    return False


@dataclass
class _Network:
    processor: Any
    model: Any
    known: dict[Any, Array | None] = field(default_factory=dict)

    def encode(self, images: list[Any]) -> Array:
        if not images:
            return np.empty((0, 0))
        import torch

        pixels = self.processor(images=images, return_tensors="pt")["pixel_values"]
        with torch.inference_mode():
            out = self.model(pixel_values=pixels.to(self.model.device, self.model.dtype))
        # ViT's pooler is a layer that its classifiers never trained, so a class token comes first.
        states = out.last_hidden_state
        has_token = states.ndim == 3 and hasattr(getattr(self.model, "embeddings", 0), "cls_token")
        pooled = states[:, 0] if has_token else out.pooler_output.flatten(1)
        return np.asarray(torch.nn.functional.normalize(pooled.float()).cpu().numpy())


@lru_cache(maxsize=2)
def _load(name: str, revision: str | None) -> tuple[_Network, Array]:
    """The model, and its embedding of a made-up picture."""
    from PIL import Image

    library, torch = (import_extra(module, "pretrained") for module in ("transformers", "torch"))
    settings = fetch(name, revision)
    if not encodes_images(name):
        raise ValueError(
            f"{name} is no encoder of images. Name one, such as facebook/dinov2-small."
        )
    device = "cuda" if torch.cuda.is_available() else "cpu"
    rows, columns = np.indices((224, 224))
    pattern = np.dstack([rows, columns, rows * columns // 16]).astype(np.uint8)
    try:
        model = library.AutoModel.from_pretrained(name, **settings)
        model = getattr(model, "vision_model", model).to(device).eval()
        network = _Network(library.AutoImageProcessor.from_pretrained(name, **settings), model)
        return network, network.encode([Image.fromarray(pattern)])[0]
    except (OSError, ValueError, TypeError, AttributeError) as error:
        raise ValueError(f"{name} cannot be loaded as an encoder of images: {error}") from error


def _opened(path: Path) -> Any:
    try:
        image = open_image(path, _SIDE)
    except UnreadableImage:
        return None
    short = min(image.size)
    size = [min(side, _MOST_ASPECT * short) * min(1, _SIDE / short) for side in image.size]
    return image.resize([round(side) for side in size], reducing_gap=3)
