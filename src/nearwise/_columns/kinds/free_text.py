"""Free text: singular vectors of its n-grams or an embedding, then scores of the target."""

from dataclasses import dataclass, replace
from typing import Annotated, Any, Self

import numpy as np
from scipy import sparse

from nearwise._columns.kinds.base import ColumnEncoder, column_kind, ridge_scores
from nearwise._columns.ngrams import LONGEST, WORD, Ngrams
from nearwise._columns.parsing.column import Column
from nearwise._columns.parsing.text import MAX_LEVELS, names_an_id
from nearwise._columns.pretrained import PretrainedText
from nearwise._math.linalg import principal_axes
from nearwise._supervision.cross_fitting import CrossFit
from nearwise._utils.blocks import slices
from nearwise._utils.schema import stored
from nearwise._utils.types import Array, Matrix

_SURVEYED, _LEARNED_FROM, _LEARNED_CHARACTERS = 500, 50_000, 2**24
_N_AXES, _NGRAMS_OF_AXES = 48, 12_000
_MOST_COEFFICIENTS, _MOST_NGRAMS = 4_000_000, 100_000


@stored("ngram-map")
@dataclass(frozen=True, eq=False)
class NgramMap:
    """A linear map of a text's n-grams."""

    ngrams: Annotated[Ngrams, "ngrams"]
    weights: Annotated[Array, "weights: float[_, width]"]
    origin: Annotated[Array, "origin: float[width]"]

    def embed(self, texts: list[str]) -> Array:
        return self.of_counts(self.ngrams.count(texts))

    def of_counts(self, counts: Matrix) -> Array:
        vectors, weights = self.ngrams.weigh(counts), self.weights
        if vectors.nnz < len(weights):  # few of the weights need be widened
            weights, own = weights[vectors.indices], np.arange(vectors.nnz)
            vectors = sparse.csr_array(
                (vectors.data, own, vectors.indptr), (counts.shape[0], len(own))
            )
        return np.asarray(vectors @ weights.astype(np.float32) - self.origin)

    def keeping(self, hashes: Array) -> Self:
        """With these n-grams only."""
        own, kept = self.ngrams, np.isin(self.ngrams.hashes, hashes)
        ngrams = replace(own, hashes=own.hashes[kept], idf=own.idf[kept])
        return replace(self, ngrams=ngrams, weights=self.weights[kept])


@column_kind
@dataclass
class TextEncoder(ColumnEncoder):
    """A gap is the mean text."""

    kind, noun, reads_as = "free_text", "free text", "category"

    meaning: Annotated[NgramMap | PretrainedText, "meaning"]
    fill: Annotated[Array, "fill: float[_]"]
    scores: Annotated[NgramMap | None, "scores"] = None

    @classmethod
    def claims(cls, column: Column) -> bool:
        """Many different cells made of words: sentences, titles, or names with misspellings."""
        labels, n_rows = column.labels, int((~column.gaps).sum())
        if column.is_declared or names_an_id(column.name) or len(labels) < 8:
            return False
        sample = sorted(labels)[:: len(labels) // _SURVEYED + 1]
        words = [WORD.findall(label[:500].lower()) for label in sample]
        letters = sum(len(word) for own in words for word in own) / sum(
            len(label[:500]) for label in sample
        )
        if len({word for own in words for word in own}) < 12 or letters < 0.5:
            return False  # "Patient 0012", or a code
        lengths = np.array([len(own) for own in words])
        if np.mean(lengths) >= 4 and len(labels) > n_rows / 2:
            return True
        if len(labels) <= max(30, min(n_rows / 25, MAX_LEVELS)):
            return False
        if np.mean((lengths > 2) | [" " in label for label in sample]) >= 0.3:
            return _share_words(words)
        is_rare = column.counts <= 2
        return letters > 0.9 and is_rare.mean() >= 0.4 and _are_misspelt(sample, labels)

    @classmethod
    def fit_with(cls, column: Column, options: dict[str, Any]) -> Self:
        texts, counts = _learned_from(column)[1:]
        if options.get("pretrained") is not None:
            pretrained = PretrainedText.find(options["pretrained"])
            mean = np.average(pretrained.embed(texts), 0, counts)
            return cls(pretrained, mean.astype(np.float32))
        ngrams, vectors = Ngrams.fit(texts, counts, _NGRAMS_OF_AXES)
        mean, axes = np.ravel(vectors.mean(axis=0)), np.zeros((1, vectors.shape[1]))
        if len(texts) > 1 and vectors.nnz:
            found = principal_axes(
                vectors, mean, np.ones(len(mean)), _N_AXES, np.random.default_rng(0)
            )
            axes = found if len(found) else axes
        weights = axes.T.astype(np.float16)
        origin = (counts @ vectors / counts.sum() @ weights).astype(np.float32)
        return cls(NgramMap(ngrams, weights, origin), np.zeros(len(origin), np.float32))

    @property
    def learns_from_target(self) -> bool:
        return self.scores is None

    def supervised(self, column: Column, cross_fit: CrossFit) -> tuple[Self, Array] | None:
        chosen, texts, counts = _learned_from(column)
        most = min(_MOST_NGRAMS, _MOST_COEFFICIENTS // cross_fit.targets.shape[1])
        ngrams, vectors = Ngrams.fit(texts, counts, most)
        place = np.full(len(column.labels) + 1, -1)
        place[chosen] = np.arange(len(chosen))
        if (found := ridge_scores(vectors, place[column.codes], cross_fit)) is None:
            return None
        weights, origin, crossed = found
        scores = NgramMap(ngrams, weights, origin)
        if len(rest := np.flatnonzero((place[column.codes] < 0) & ~column.gaps)):
            crossed[rest] = scores.embed([column.labels[at] for at in column.codes[rest]])
        return replace(self, scores=scores), crossed

    def names(self, name: str) -> list[str]:
        scores = range(0 if self.scores is None else len(self.scores.origin))
        own = (f"{name}[{index}]" for index in range(len(self.fill)))
        return [*own, *(f"{name} score {at}" for at in scores)]

    def write(self, out: Array, column: Column) -> None:
        width, maps = len(self.fill), self._maps
        found = np.zeros((len(column.labels) + 1, out.shape[1]), np.float32)
        found[-1, :width] = self.fill
        for block in slices(len(column.labels), 2048):
            texts = column.labels[block]
            parts = [] if isinstance(self.meaning, NgramMap) else [self.meaning.embed(texts)]
            counts = maps[0].ngrams.count(texts) if maps else None  # they all count alike
            found[block] = np.hstack([*parts, *(own.of_counts(counts) for own in maps)])
        out[:] = found[column.codes]

    @property
    def _maps(self) -> list[NgramMap]:
        return [own for own in (self.meaning, self.scores) if isinstance(own, NgramMap)]

    @property
    def is_worded(self) -> bool:
        return bool(self._maps)

    def restricted(self, rows: Array, labels: list[str] | None) -> Self:
        if labels is None or not self._maps:
            return self
        hashes, meaning = np.unique(self._maps[0].ngrams.count(labels).indices), self.meaning
        meaning = meaning.keeping(hashes) if isinstance(meaning, NgramMap) else meaning
        return replace(self, meaning=meaning, scores=self.scores and self.scores.keeping(hashes))

    def words_towards(self, texts: list[str], cases: Array) -> list[list[str]]:
        """For each text and each of its cases, up to three words that point most towards the case.

        ``cases`` holds their encoded columns: (n_texts, n_cases, width).
        """
        words = [list(dict.fromkeys(WORD.findall(text[:5000].lower()))) for text in texts]
        place = {word: at for at, word in enumerate(sorted({w for own in words for w in own}))}
        if not place:
            return [[""] * cases.shape[1] for _ in texts]
        parts = [own for own in (self.meaning, self.scores) if own is not None]
        vectors = [
            (own.embed(list(place)) + own.origin) * own.ngrams.rarity(list(place))[:, None]
            if isinstance(own, NgramMap)
            else np.array(own.embed(list(place))) - self.fill
            for own in parts
        ]
        width, found = len(self.fill), []
        for own, near in zip(words, cases, strict=True):
            rows = [place[word] for word in own]
            sides = near[:, :width] - self.fill, near[:, width:]
            pulls = (side @ part[rows].T for side, part in zip(sides, vectors, strict=False))
            pull = sum(p / (np.abs(p).max(axis=1, keepdims=True, initial=0) + 1e-12) for p in pulls)
            found.append(
                [
                    ", ".join(own[at] for at in np.argsort(-row)[:3] if row[at] > row.max() / 2)
                    for row in np.asarray(pull)
                ]
            )
        return found

    def scales(self, spreads: Array) -> Array:
        """Its columns share a unit, and together count as a few columns of numbers do."""
        own = np.arange(len(spreads)) < len(self.fill)
        return own * 2 / (np.linalg.norm(spreads[own]) or np.inf)


def _learned_from(column: Column) -> tuple[Array, list[str], Array]:
    """A bounded sample of the distinct texts, in a fixed order, and how many rows each has."""
    order = np.array(sorted(range(len(column.labels)), key=column.labels.__getitem__))
    order = np.random.default_rng(0).permutation(order)[:_LEARNED_FROM]
    sizes = np.cumsum([min(len(column.labels[at]), LONGEST) for at in order])
    order = order[sizes <= _LEARNED_CHARACTERS]
    return order, [column.labels[at] for at in order], column.counts[order]


def _share_words(words: list[list[str]]) -> bool:
    every = [word for own in words for word in set(own)]
    return len(set(every)) < 0.95 * len(every)


def _are_misspelt(sample: list[str], labels: list[str]) -> bool:
    """Whether many labels have a near twin, unlike the names of places or random codes."""
    from rapidfuzz import fuzz, process

    likeness = process.cdist(sample[::2], labels[:5000], scorer=fuzz.ratio, processor=str.lower)
    return bool((((likeness >= 80) & (likeness < 100)).any(axis=1)).mean() >= 0.4)
