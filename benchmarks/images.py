"""Who is who among the Olivetti faces, saved as a folder of JPEG files, from random links."""

import tempfile
from pathlib import Path

import numpy as np
from _common import parser, print_machine, print_table
from expert import answered, faces, random_pairs
from PIL import Image
from sklearn.metrics import adjusted_rand_score

import nearwise as nw


def main():
    arguments = parser(__doc__)
    arguments.add_argument("--draws", type=int, default=5)
    arguments.add_argument("--pretrained", help="such as facebook/dinov2-small")
    given = arguments.parse_args()
    print_machine()
    pixels, y = faces(given.data)
    rows = []
    with tempfile.TemporaryDirectory() as folder:
        for at, face in enumerate(pixels):
            Image.fromarray(face.reshape(64, 64)).save(Path(folder, f"{at}.jpg"))
        X = nw.read_table(folder)
        for name in dict.fromkeys([None, given.pretrained]):
            for count in (100, 300):
                scores, sizes = [], []
                for seed in range(given.draws):
                    model = nw.MetricClustering(pretrained=name, random_state=seed)
                    model.fit(X, pairs=answered(random_pairs(len(y), seed), y, count))
                    scores.append(adjusted_rand_score(y, model.labels_))
                    sizes.append(model.n_clusters_)
                row = {"encoder": name or "pixels", "links": f"{count} + {count}"}
                row |= {"adjusted Rand": f"{np.mean(scores):.3f}", "worst": f"{min(scores):.3f}"}
                rows.append(row | {"clusters": f"{min(sizes)} to {max(sizes)}"})
    print_table(rows)


if __name__ == "__main__":
    main()
