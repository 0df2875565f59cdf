"""What describes a picture without a pretrained model: coarse shades, colours and edges."""

import numpy as np

from nearwise._utils.types import Array

SIDE = 64  # of the square copy that is described
_N_ANGLES, _SHADE_CELLS, _EDGE_CELLS, _COLOUR_CELLS = 8, 16, 8, 4
WIDTH = _SHADE_CELLS**2 + 2 * _COLOUR_CELLS**2 + _N_ANGLES * _EDGE_CELLS**2
_YCBCR = np.array([[0.299, 0.587, 0.114], [-0.169, -0.331, 0.5], [0.5, -0.419, -0.081]], "f4")


def describe(pixels: Array) -> Array:
    """(WIDTH,), from (SIDE, SIDE, 3) bytes. Stored models rely on every constant here."""
    channels = pixels.astype(np.float32) @ _YCBCR.T / 255
    grey = channels[..., 0]
    shades = _means(grey, _SHADE_CELLS) / _SHADE_CELLS
    colours = 2 * _means(channels[..., 1:], _COLOUR_CELLS) / _COLOUR_CELLS
    return np.concatenate([shades, colours, _edges(grey) / 4]).astype(np.float32)


def _edges(grey: Array) -> Array:
    """A histogram of oriented gradients, of length 1 unless the picture is blank."""
    from scipy.ndimage import gaussian_filter

    down, across = np.gradient(gaussian_filter(grey, 0.7))
    turn = np.arctan2(down, across) * (_N_ANGLES / (2 * np.pi))
    half = _N_ANGLES / 2
    away = np.abs((turn[..., None] - np.arange(_N_ANGLES) + half) % _N_ANGLES - half)
    votes = np.hypot(down, across)[..., None] * np.maximum(1 - away, 0)
    # Blurring lets an edge move a little, and the root keeps the strongest from ruling.
    cells = np.sqrt(_means(gaussian_filter(votes, (2, 2, 0)), _EDGE_CELLS))
    return np.asarray(cells / (np.linalg.norm(cells) + 0.05))


def _means(planes: Array, cells: int) -> Array:
    step = SIDE // cells
    return np.asarray(planes.reshape(cells, step, cells, step, -1).mean(axis=(1, 3)).ravel())
