"""Writing a linear metric for NumPy, ONNX, FAISS or pgvector, without any training row."""

import json
import re
from collections.abc import Callable
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np

from nearwise import __version__
from nearwise._io.atomic import PathLike, write_whole
from nearwise._io.linear_map import LinearMap, linear_map
from nearwise._utils.messages import import_extra, progress, warn
from nearwise._utils.types import Array

MAX_PGVECTOR_WIDTH = 16_000

_ONNX_OPSET, _ONNX_IR = 13, 7  # old enough for every runtime in use
_MOST_ROUNDING = 1e-3  # of the spread of the points


def export(model: Any, path: PathLike) -> None:
    """Write a model's linear metric, and none of its rows, in the format that ``path`` names.

    Each format maps rows to the points of ``model.transform``, to be searched by Euclidean
    distance. Scaling is folded in. The map takes the encoded columns, and the export states how
    each is made from the table.

    Parameters
    ----------
    model : a fitted linear learner, or an estimator whose metric is one
    path : path
        ``.npz`` holds ``components``, ``offset``, ``names`` and ``encoding``. ``.onnx`` is one
        ``Gemm``. ``.faiss`` is a ``LinearTransform``, with its encoding in ``.faiss.json``.
        ``.sql`` defines a function for PostgreSQL with pgvector.

    Examples
    --------
    >>> import numpy as np
    >>> from sklearn.datasets import load_iris
    >>> import nearwise as nw
    >>> X, y = load_iris(return_X_y=True)
    >>> metric = nw.LFDA(n_components=2).fit(X, y)
    >>> nw.export(metric, "metric.npz")
    >>> with np.load("metric.npz") as stored:
    ...     points = X @ stored["components"].T + stored["offset"]
    >>> np.allclose(points, metric.transform(X))
    True
    """
    file = Path(path)
    if (write := _WRITERS.get(file.suffix.lower())) is None:
        raise ValueError(
            f"Cannot tell a format to export from the name {path}. End it in .npz, .onnx, .faiss "
            "or .sql."
        )
    linear = linear_map(model)
    if write is not _write_numpy:
        _check_float32(model, linear)
    with write_whole(file) as stream:
        write(linear, stream, file)
    n_outputs, n_inputs = linear.components.shape
    progress("Wrote %s: a map from %s inputs to %s dimensions.", file, n_inputs, n_outputs)
    if linear.is_encoded:
        progress("Its inputs are encoded columns: make them as the export's encoding states.")


def _check_float32(model: Any, linear: LinearMap) -> None:
    """The consumers compute in float32, in which a large offset swamps a small spread."""
    sizes = np.abs(linear.components).max(axis=0)
    if np.any((sizes > 1e30) | ((sizes > 0) & (sizes < 1e-30))):
        raise ValueError(
            "A column's unit is too large or too small for float32. Rescale it and fit again, or "
            "export to .npz."
        )
    if not hasattr(model, "cases_"):
        return
    points = model.cases_.index.points
    spread = np.linalg.norm(points[:: len(points) // 1000 + 1].std(axis=0, dtype=np.float64))
    medians = np.abs([entry.get("fill", 0.0) for entry in linear.inputs])
    rounding = np.finfo(np.float32).eps * sizes * medians
    if rounding.sum() > _MOST_ROUNDING * spread > 0:
        warn(
            f"Column {linear.inputs[rounding.argmax()]['column']!r} lies so far from 0 that "
            "float32 may change the neighbours. Subtract a constant from it and fit again, or "
            "export to .npz."
        )


def _encoding(linear: LinearMap) -> str:
    return json.dumps({"nearwise": __version__, "inputs": linear.inputs})


def _write_numpy(linear: LinearMap, stream: BinaryIO, _path: Path) -> None:
    np.savez(
        stream,
        components=linear.components,
        offset=linear.offset,
        names=np.array([entry["name"] for entry in linear.inputs]),
        encoding=np.array(_encoding(linear)),
    )


def _write_onnx(linear: LinearMap, stream: BinaryIO, _path: Path) -> None:
    onnx = import_extra("onnx", "onnx")
    make = onnx.helper
    points, rows = (
        make.make_tensor_value_info(name, onnx.TensorProto.FLOAT, ["n_rows", width])
        for name, width in zip(("points", "X"), linear.components.shape, strict=True)
    )
    arrays = {"components": linear.components, "offset": linear.offset}
    constants = [onnx.numpy_helper.from_array(a.astype(np.float32), n) for n, a in arrays.items()]
    product = make.make_node("Gemm", ["X", *arrays], ["points"], transB=1)
    network = make.make_model(
        make.make_graph([product], "metric", [rows], [points], constants),
        opset_imports=[make.make_opsetid("", _ONNX_OPSET)],
        ir_version=_ONNX_IR,
        producer_name="nearwise",
        producer_version=__version__,
    )
    make.set_model_props(network, {"encoding": _encoding(linear)})
    stream.write(network.SerializeToString())


def _write_faiss(linear: LinearMap, stream: BinaryIO, path: Path) -> None:
    faiss = import_extra("faiss", "faiss")
    transform = faiss.LinearTransform(*linear.components.shape[::-1], True)
    faiss.copy_array_to_vector(linear.components.astype(np.float32).ravel(), transform.A)
    faiss.copy_array_to_vector(linear.offset.astype(np.float32), transform.b)
    transform.is_trained = True
    held = faiss.VectorIOWriter()
    faiss.write_VectorTransform(transform, held)
    stream.write(faiss.vector_to_array(held.data).tobytes())
    stream.flush()  # a full disk must show before the file beside this one is replaced
    with write_whole(f"{path}.json") as beside:  # FAISS's format has no room for it
        beside.write(f"{_encoding(linear)}\n".encode())


def _write_sql(linear: LinearMap, stream: BinaryIO, path: Path) -> None:
    if max(linear.components.shape) > MAX_PGVECTOR_WIDTH:
        raise ValueError(
            f"pgvector holds at most {MAX_PGVECTOR_WIDTH:,} numbers in a vector, but this map "
            f"takes {linear.components.shape[1]:,}. Store the rows of `nearwise transform` instead."
        )

    def output(weights: Array, offset: float) -> str:
        return f"  inner_product(x, '[{','.join(map(str, weights))}]'::vector) + {offset:.9g}"

    # Only letters, digits and _ reach the name, and the encoding is ASCII inside a literal.
    name = "nearwise_" + re.sub(r"[^a-z0-9]+", "_", path.stem.lower())[:50]
    encoding = _encoding(linear).replace("\\", "\\\\").replace("'", "''")
    outputs = ",\n".join(map(output, linear.components.astype(np.float32), linear.offset))
    stream.write(
        "CREATE EXTENSION IF NOT EXISTS vector;\n"
        f"CREATE FUNCTION {name}(x vector) RETURNS vector\n"
        "LANGUAGE sql IMMUTABLE STRICT PARALLEL SAFE\n"
        f"RETURN ARRAY[\n{outputs}\n]::vector;\n"
        f"COMMENT ON FUNCTION {name}(vector) IS E'{encoding}';\n".encode()
    )
    progress("The function's name is %s.", name)


_WRITERS: dict[str, Callable[[LinearMap, BinaryIO, Path], None]] = {
    ".npz": _write_numpy,
    ".onnx": _write_onnx,
    ".faiss": _write_faiss,
    ".sql": _write_sql,
}
