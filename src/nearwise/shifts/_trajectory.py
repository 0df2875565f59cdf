"""The frames of a simulation, read a few at a time."""

import ctypes
import os
import struct
import sys
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from nearwise._io.atomic import PathLike
from nearwise._utils.messages import counted, import_extra, progress
from nearwise.shifts._periodic import cell_vectors, made_whole
from nearwise.shifts._structure import Structure
from nearwise.shifts._structure_files import TRAJECTORY_ENDINGS, read_topology

_FRAMES_AT_ONCE = 16
_REMEDY = "Give a structure with the trajectory's atoms, in their order."
# A magic number, a title, the sizes in bytes of ten blocks, and then the atoms, step and energies.
_TRR_HEADER = struct.Struct(">i20x13i")


def read_frames(topology: PathLike, path: PathLike, stride: int = 1) -> Iterator[Structure]:
    """Every ``stride``-th frame, made whole. ``topology`` is a structure with the same atoms."""
    if Path(path).suffix.lower() not in TRAJECTORY_ENDINGS:
        raise ValueError(
            f"{path} is not a trajectory that can be read. Give {', '.join(TRAJECTORY_ENDINGS)}."
        )
    for frame in made_whole(_frames(topology, path, stride), True, path):
        bonds = np.linalg.norm(frame.atom("N") - frame.atom("CA"), axis=1)
        if np.mean(abs(bonds[np.isfinite(bonds)] - 1.46) > 0.4) > 0.1:
            raise ValueError(
                f"{frame.source}: the bonds of {topology} have impossible lengths. {_REMEDY}"
            )
        yield frame


def _frames(topology: PathLike, path: PathLike, stride: int) -> Iterator[tuple[Structure, Any]]:
    """Every ``stride``-th frame as it is in the file, and its box."""
    structure, positions, n_atoms = read_topology(topology)
    number = 0
    for number, (xyz, box) in enumerate(_coordinates(path), 1):
        if len(xyz) != n_atoms:
            raise ValueError(
                f"{path} has {len(xyz):,} atoms and {topology} has {n_atoms:,}. {_REMEDY}"
            )
        if (number - 1) % stride:
            continue
        xyz, source = xyz[positions].astype(float), f"{path}, frame {number}"
        if not np.isfinite(xyz).all():
            raise ValueError(f"{source}: a coordinate is not a number.")
        if number > 1 and not (number - 1) % (200 * stride):
            progress(f"Read {number - 1:,} frames")
        yield replace(structure, xyz=xyz, source=source, number=number), box
    if not number:
        raise ValueError(f"{path} holds no frame.")
    progress("%s holds %s.", path, counted(number, "whole frame"))


def _coordinates(path: PathLike) -> Iterator[tuple[Any, Any]]:
    """Each frame's atoms (n_atoms, 3) and its box (3, 3) or None, in Å."""
    ending = Path(path).suffix.lower()
    Path(path).open("rb").close()  # a missing file is then named as any other is
    try:
        yield from _trr_frames(path) if ending == ".trr" else _mdtraj_frames(path, ending)
    except (AssertionError, LookupError, OSError, RuntimeError, TypeError, ValueError) as error:
        reason = " ".join(str(error).split())[:120]
        raise ValueError(f"{path} is truncated, damaged or not a trajectory ({reason}).") from None


def _mdtraj_frames(path: PathLike, ending: str) -> Iterator[tuple[Any, Any]]:
    readers = import_extra("mdtraj", "trajectories").formats.registry.FormatRegistry.fileobjects
    with _hushed():
        file = readers[ending](str(path))
    with file:
        in_nm = file.distance_unit == "nanometers"
        while True:
            with _hushed():
                xyz, *rest = file.read(_FRAMES_AT_ONCE)
            if not len(xyz):
                return
            if rest[-1] is None:
                boxes: Any = [None] * len(xyz)
            elif in_nm:  # GROMACS's: time, step, box
                boxes = 10 * rest[-1].astype(float)
            else:
                boxes = [cell_vectors(*cell) for cell in np.hstack(rest[-2:]).astype(float)]
            yield from zip(xyz * (10 if in_nm else 1), boxes, strict=True)


def _trr_frames(path: PathLike) -> Iterator[tuple[Any, Any]]:
    """Those that have positions. MDTraj makes them up for a frame of velocities or forces."""
    length = Path(path).stat().st_size
    with Path(path).open("rb") as file:
        while header := file.read(_TRR_HEADER.size):
            magic, *sizes, n_atoms, _, _ = _TRR_HEADER.unpack(header.ljust(_TRR_HEADER.size, b"\0"))
            box, positions = sizes[2], sizes[7]
            if magic != 1993 or min(sizes) < 0 or n_atoms < 1 or file.tell() + sum(sizes) > length:
                raise ValueError("a frame is not whole")
            width = box // 9 or max(sizes[7:]) // (3 * n_atoms)  # of a number: 4 or 8 bytes
            _time_and_lambda, *blocks = (file.read(size) for size in (2 * width, *sizes))
            if positions:
                cell, xyz = (10.0 * np.frombuffer(blocks[at], f">f{width}") for at in (2, 7))
                yield xyz.reshape(n_atoms, 3), cell.reshape(3, 3).astype(float) if box else None


@contextmanager
def _hushed() -> Iterator[None]:
    """The DCD reader prints from C, to the standard output on which a table may be going out."""
    sys.stdout.flush()
    kept = os.dup(1)
    try:
        with Path(os.devnull).open("wb") as nowhere, warnings.catch_warnings(action="ignore"):
            os.dup2(nowhere.fileno(), 1)
            yield
    finally:
        ctypes.CDLL("ucrtbase" if os.name == "nt" else None).fflush(None)
        os.dup2(kept, 1)
        os.close(kept)
