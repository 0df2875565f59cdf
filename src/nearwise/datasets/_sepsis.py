"""A simulated sepsis cohort: each patient is run with and without treatment."""

from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from nearwise._utils.checks import check_choice, check_count, check_number, make_rng
from nearwise._utils.types import Array, Rng, Seed
from nearwise.datasets._inflammation import Parameters, an_hour_later

# Each patient's uniform draws, in the order in which they are drawn.
RANGES = {
    "pathogen": (0.4, 1.0),
    "k_pg": (0.24, 0.50),
    "k_cn": (0.03, 0.05),
    "k_nd": (0.015, 0.025),
    "k_np": (0.075, 0.125),
    "k_cnd": (36.0, 60.0),
    "k_nn": (0.0075, 0.0125),
    "mediator": (0.09375, 0.15625),
}
DETECTION_LEVEL = 0.05  # of activated phagocytes
INFUSION, INFUSION_HOURS = 0.1, 12
FOLLOW_UP_HOURS = 720
BATCH = 4096  # patients whose states fit in the processor's cache

MARKERS = ("pathogen", "phagocytes", "damage", "mediator")
RATIOS = ((0, 1), (0, 3), (1, 3), (2, 3))  # positions in MARKERS
PRODUCTS = ((0, 1), (1, 2), (1, 3))
# By whether the patient lives untreated, then treated.
OUTCOMES = np.array([["dies regardless", "helped"], ["harmed", "lives regardless"]])


class Courses(NamedTuple):
    """What became of each patient."""

    detected_at: Array  # (n_patients,) hours; inf if never
    markers: Array  # (n_patients, 2, 4) at detection and an hour later, untreated
    lives: Array  # (n_patients, 2) untreated and treated


def make_sepsis(
    n_patients: int = 1000, *, trial: bool = False, noise: float = 0.0, random_state: Seed = None
) -> tuple[Any, ...]:
    """Simulate patients with sepsis, whom an anti-inflammatory infusion may help or harm.

    This is a stand-in for the cohort of Clermont and colleagues, which is not public. It comes
    from a conceptual model of inflammation (Reynolds and colleagues, 2006) and is **not for
    clinical use**.

    Parameters
    ----------
    n_patients : int
        Patients in the cohort. One whose infection is never detected does not count.
    trial : bool
        Treat each patient on the toss of a coin, and observe only that arm's outcome.
    noise : float
        Standard deviation of the error in the logarithm of each measured level: 0.05 is about 5%.
    random_state : int, Generator or RandomState, optional

    Returns
    -------
    X : DataFrame of shape (n_patients, 26)
        Levels, ratios and products of four markers at detection (``_0h``) and an hour later
        (``_1h``). All come from the untreated course, so none gives away the arm.
    y : array of shape (n_patients,)
        "helped", "harmed", "lives regardless" or "dies regardless". In a trial, 1 if the patient
        lived and 0 if not.
    treatment : array of shape (n_patients,), in a trial only
        1 if treated, else 0.
    effect : array of shape (n_patients,), in a trial only
        The true effect on y, for scoring: 1 if helped, -1 if harmed, else 0.

    Examples
    --------
    >>> import nearwise as nw
    >>> X, outcome = nw.datasets.make_sepsis(20, random_state=0)
    >>> X.shape, outcome.shape
    ((20, 26), (20,))
    """
    check_count("n_patients", n_patients)
    check_choice("trial", trial, (False, True))
    check_number("noise", noise, 0, 1)
    rng = make_rng(random_state)
    _, markers, lives = _detected_patients(n_patients, rng)
    X = _features(markers * np.exp(noise * rng.standard_normal(markers.shape)))
    untreated, treated = lives.T.astype(int)
    if not trial:
        return X, OUTCOMES[untreated, treated]
    treatment = rng.integers(2, size=n_patients)
    return X, np.where(treatment, treated, untreated), treatment, treated - untreated


def simulate(uniforms: Array) -> Courses:
    """Follow the patients given by (n_patients, 8) draws from 0 to 1, in both arms."""
    low, high = np.array(list(RANGES.values())).T
    n_patients = len(uniforms)
    # The arms lie end to end, the untreated first.
    drawn = dict(zip(RANGES, np.tile(low + uniforms * (high - low), (2, 1)).T.copy(), strict=True))
    state = np.zeros((len(MARKERS), 2 * n_patients))
    state[0], state[3] = drawn.pop("pathogen"), drawn.pop("mediator")
    parameters = Parameters(**drawn)
    detected_at = np.full(n_patients, np.inf)
    markers = np.full((n_patients, 2, len(MARKERS)), np.nan)
    infusion = np.zeros(2 * n_patients)
    for hour in range(FOLLOW_UP_HOURS):
        untreated = state[:, :n_patients]
        detected_at[np.isinf(detected_at) & (untreated[1] > DETECTION_LEVEL)] = hour
        since = hour - detected_at
        for delay in (0, 1):
            markers[since == delay, delay] = untreated.T[since == delay]
        infusion[n_patients:] = INFUSION * ((since >= 0) & (since < INFUSION_HOURS))
        state = an_hour_later(state, parameters, infusion)
    lives = (state[0] < 1) & (state[2] < 1)
    return Courses(detected_at, markers, lives.reshape(2, n_patients).T)


def _detected_patients(count: int, rng: Rng) -> Courses:
    batches: list[list[Array]] = []
    while (lacking := count - sum(len(batch[0]) for batch in batches)) > 0:
        # About 8% are never detected.
        courses = simulate(rng.random((min(int(1.12 * lacking) + 10, BATCH), len(RANGES))))
        batches.append([part[np.isfinite(courses.detected_at)] for part in courses])
    return Courses(*(np.concatenate(parts)[:count] for parts in zip(*batches, strict=True)))


def _features(markers: Array) -> pd.DataFrame:
    columns = {}
    for hour in (0, 1):
        level = markers[:, hour].T
        for marker, name in enumerate(MARKERS):
            columns[f"{name}_{hour}h"] = level[marker]
        for a, b in RATIOS:
            columns[f"{MARKERS[a]}_per_{MARKERS[b]}_{hour}h"] = level[a] / level[b]
        for a, b in PRODUCTS:
            columns[f"{MARKERS[a]}_times_{MARKERS[b]}_{hour}h"] = level[a] * level[b]
    for marker, name in enumerate(MARKERS):
        columns[f"{name}_1h_per_0h"] = markers[:, 1, marker] / markers[:, 0, marker]
    return pd.DataFrame(columns)
