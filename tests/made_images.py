"""Pictures of a few shapes, as files of mixed sizes, modes and formats."""

import numpy as np
from PIL import Image, ImageDraw

SHAPES = ("bar", "disc", "wedge")


def drawn(shape, rng):
    """A dark shape on a noisy, light ground, 96 by 72."""
    image = Image.fromarray(rng.integers(190, 250, (72, 96, 3), dtype=np.uint8))
    x, y = rng.integers(-4, 5, 2).tolist()
    pen, ink = ImageDraw.Draw(image), tuple(rng.integers(0, 70, 3).tolist())
    if shape == "bar":
        pen.rectangle([10 + x, 28 + y, 86 + x, 42 + y], ink)
    elif shape == "disc":
        pen.ellipse([26 + x, 14 + y, 70 + x, 58 + y], ink)
    else:
        pen.polygon([(14 + x, 8 + y), (14 + x, 64 + y), (70 + x, 64 + y)], ink)
    return image


def write_shapes(folder, count, seed=0):
    """``count`` of each shape, in a subfolder of its name. Gives their paths within the folder."""
    rng, names = np.random.default_rng(seed), []
    for shape in SHAPES:
        (folder / shape).mkdir(parents=True)
        for at in range(count):
            image = drawn(shape, rng).resize((96 * (1 + at % 3), 72 * (1 + at % 3)))
            names.append(f"{shape}/{at}.{('jpg', 'png', 'JPEG', 'webp')[at % 4]}")
            image.convert("L" if at % 5 == 4 else "RGB").save(folder / names[-1])
    return names
