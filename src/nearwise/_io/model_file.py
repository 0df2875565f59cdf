"""The model file: one zip of ``model.json`` and ``arrays/N.npy``. Loading it runs no code."""

import functools
import json
import math
import zipfile
import zlib
from pathlib import Path
from typing import Any

import numpy as np
from sklearn.utils.validation import check_is_fitted

from nearwise._io.atomic import PathLike, write_whole
from nearwise._io.model_tree import Refusal, build, to_data, to_tree
from nearwise._utils.blocks import slices
from nearwise._utils.schema import stored_class
from nearwise._utils.types import Array

FORMAT = 3
MAX_BYTES = 32 * 2**30
MAX_JSON_BYTES = 2**30
MAX_PACKING = 100  # of a large file: save does not pack one, and zipping it gains far less
_SMALL_BYTES, _BLOCK_BYTES = 2**26, 2**18


def save(model: Any, path: PathLike) -> None:
    """Write a fitted model to ``path``, whole or not at all.

    But for a linear learner's, a file holds training rows or values from them, which may be
    patients'. ``export`` writes a metric without them.

    Parameters
    ----------
    model : fitted estimator
    path : str or path
        By custom it ends in ``.nw``.

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> import nearwise as nw
    >>> X, y = load_iris(return_X_y=True)
    >>> nw.save(nw.LFDA().fit(X, y), "metric.nw")
    >>> nw.load("metric.nw")
    LFDA()
    """
    if hasattr(model, "get_params"):
        check_is_fitted(model)
    arrays: list[Array] = []
    document = {"format": FORMAT, "model": to_tree(model, arrays)}
    text = json.dumps(document, allow_nan=False)
    size = len(text) + sum(array.nbytes + 256 for array in arrays)  # with room for each header
    if len(text) > MAX_JSON_BYTES or size > MAX_BYTES:
        raise ValueError(f"The model is past the file's limit of {MAX_BYTES >> 30} GiB.")
    is_small = size <= _SMALL_BYTES
    with write_whole(path) as stream, zipfile.ZipFile(stream, "w") as archive:
        archive.writestr(zipfile.ZipInfo("model.json"), text)  # undated: one model, one file
        for position, array in enumerate(arrays):
            entry = zipfile.ZipInfo(f"arrays/{position}.npy")
            if is_small and _packs_well(array):
                entry.compress_type = zipfile.ZIP_DEFLATED
            with archive.open(entry, "w", force_zip64=True) as member:
                np.lib.format.write_array(member, array, allow_pickle=False)


def _packs_well(array: Array) -> bool:
    """Whether its first numbers shrink by a third. Unpacking the rest would only slow loading."""
    if array.dtype.kind not in "biuf" or array.nbytes < 4096:
        return False
    sample = array.flat[:4096].tobytes()
    return 3 * len(zlib.compress(sample, 1)) < 2 * len(sample)


def load(path: PathLike) -> Any:
    """Read a model that ``save`` wrote, running no code from the file.

    Damage, a newer format or too large a size is refused.

    Parameters
    ----------
    path : str or path

    Returns
    -------
    estimator
        Fitted, and of the class that was saved.

    Examples
    --------
    >>> import nearwise as nw
    >>> nw.save(nw.MetricNeighbors().fit([[0.0], [1.0], [5.0]]), "cases.nw")
    >>> nw.load("cases.nw").kneighbors([[4.0]], 1, return_distance=False).tolist()
    [[2]]
    """
    with Path(path).open("rb") as stream:
        try:
            with zipfile.ZipFile(stream) as archive:
                _check_size(archive)
                return _read(archive)
        except Refusal as refusal:
            raise ValueError(f"{path} {refusal}.") from None
        except (MemoryError, ImportError):
            raise
        except Exception as error:  # a damaged zip, header or tree can fail in any way
            raise ValueError(
                f"{path} is damaged, or is not a nearwise model. Copy it again, or fit again."
            ) from error


def _check_size(archive: zipfile.ZipFile) -> None:
    unpacked = sum(member.file_size for member in archive.infolist())
    packed = sum(member.compress_size for member in archive.infolist())
    if unpacked > MAX_BYTES or archive.getinfo("model.json").file_size > MAX_JSON_BYTES:
        raise Refusal(f"unpacks to more than the limit of {MAX_BYTES >> 30} GiB (1 GiB of JSON)")
    if unpacked > max(MAX_PACKING * packed, _SMALL_BYTES):
        raise Refusal(f"unpacks to more than the limit of {MAX_PACKING} times its size")


def _read(archive: zipfile.ZipFile) -> Any:
    document = json.loads(archive.read("model.json"))
    if document["format"] > FORMAT:
        raise Refusal(
            f"is in format {document['format']}, from a newer release; this one reads format "
            f"{FORMAT}. Upgrade nearwise"
        )

    @functools.cache
    def read_array(position: int) -> Array:
        entry = archive.getinfo(f"arrays/{position}.npy")
        with archive.open(entry) as member:
            np.lib.format.read_magic(member)
            shape, by_columns, dtype = np.lib.format.read_array_header_1_0(member)
            size = math.prod(shape) * dtype.itemsize
            if dtype.hasobject or member.tell() + size != entry.file_size:
                raise ValueError("an array is pickled, or its header does not match its size")
            content = np.zeros(size, np.uint8)
            for block in slices(size, _BLOCK_BYTES):
                member.readinto(content[block].data)  # type: ignore[attr-defined]
        return np.ndarray(shape, dtype, content, order="F" if by_columns else "C")

    if document["format"] < FORMAT:
        from nearwise._io.upgrades import upgraded

        return upgraded(document, read_array)
    tree = document["model"]
    if "frozen" not in tree:  # its class first, whose module brings most parts' and no others
        stored_class(tree["part"][0])
    return to_data(tree, read_array, build)
