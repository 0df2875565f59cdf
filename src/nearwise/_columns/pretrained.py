"""Pretrained encoders of text, from the model hub or a folder. A model holds only their names."""

import threading
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import Annotated, Any, Self

import numpy as np

from nearwise._utils.messages import announce, import_extra, progress
from nearwise._utils.schema import stored
from nearwise._utils.types import Array

_MOST_REMEMBERED = 200_000  # texts, so that held-out fits do not embed them again
_PROBE = "A sentence by which an encoder is recognised."
_lock = threading.Lock()  # a tokenizer serves one thread at a time


@stored("pretrained-text")
@dataclass(frozen=True, eq=False)
class PretrainedText:
    """A sentence-transformers model. It runs on a GPU where there is one."""

    name: Annotated[str, "name"]
    revision: Annotated[str | None, "revision"]  # the hub's commit; a folder has none
    probe: Annotated[
        Array, "probe: float[_]"
    ]  # one embedding, to notice another model by this name

    @classmethod
    def find(cls, name: Any) -> Self:
        name, revision = resolve(name)
        return cls(name, revision, _load(name, revision)[2])

    def embed(self, texts: list[str]) -> Array:
        """(n_texts, width), each of length 1."""
        model, known, probe = _load(self.name, self.revision)
        if probe.shape != self.probe.shape or probe @ self.probe < 0.999:
            raise ValueError(
                f"{self.name} is no longer the encoder of this model. Restore it, or fit again."
            )
        with _lock:
            if len(known) > _MOST_REMEMBERED:
                known.clear()
            if new := [text for text in dict.fromkeys(texts) if text not in known]:
                if len(new) > 2000:
                    progress(f"Embedding {len(new):,} texts")
                known.update(zip(new, _encode(model, new), strict=True))
            return np.reshape([known[text] for text in texts], (len(texts), len(probe)))


def resolve(name: Any) -> tuple[str, str | None]:
    """A folder's full path, or a hub model's name and commit."""
    if not isinstance(name, str | Path):
        raise ValueError(f"pretrained must be a model's name or folder, not {name!r}.")
    if (folder := Path(name).expanduser()).is_dir():
        return str(folder.resolve()), None
    hub = import_extra("huggingface_hub", "pretrained")
    try:
        cached = hub.try_to_load_from_cache(str(name), "config.json")
        if not isinstance(cached, str):
            announce(f"Downloading the pretrained model {name}")
            cached = hub.hf_hub_download(str(name), "config.json")
    except (OSError, ValueError, hub.errors.HfHubHTTPError) as error:
        raise ValueError(
            f"{str(name)!r} is neither a folder nor a model that the hub gives. Check the name, "
            "such as sentence-transformers/all-MiniLM-L6-v2, and the connection."
        ) from error
    return str(name), Path(cached).parent.name


def fetch(name: str, revision: str | None) -> dict[str, Any]:
    """The arguments that load a model without running its code. A download is announced."""
    if revision is None and not Path(name).is_dir():
        raise ValueError(
            f"The model needs the pretrained encoder in the folder {name}, which is not there."
        )
    if revision is not None:
        hub = import_extra("huggingface_hub", "pretrained")
        if not isinstance(hub.try_to_load_from_cache(name, "config.json", revision=revision), str):
            announce(f"Downloading the pretrained model {name}")
    import_extra("transformers", "pretrained").utils.logging.disable_progress_bar()
    return {"revision": revision, "trust_remote_code": False}


@lru_cache(maxsize=2)
def _load(name: str, revision: str | None) -> tuple[Any, dict[str, Array], Array]:
    """The model, the embeddings that it has given, and that of the probe."""
    library = import_extra("sentence_transformers", "pretrained")
    settings = fetch(name, revision)
    try:
        model = library.SentenceTransformer(name, **settings)
        return model, {}, _encode(model, [_PROBE])[0]
    except (OSError, ValueError, TypeError) as error:
        raise ValueError(f"{name} cannot be loaded as an encoder of text: {error}") from error


def _encode(model: Any, texts: list[str]) -> Array:
    found = model.encode(texts, normalize_embeddings=True, show_progress_bar=False)
    return np.asarray(found, np.float32)
