"""The four-variable model of acute inflammation, for many patients at once.

Reynolds, Rubin, Clermont, Day, Vodovotz and Ermentrout (2006), J. Theor. Biol. 242:220-236,
equations 9 to 12 and Table 1. A state's first axis holds the pathogen P, activated phagocytes N,
tissue damage D and the anti-inflammatory mediator C_A. Time is in hours.
"""

from typing import NamedTuple

import numpy as np

from nearwise._utils.types import Array

STEPS_PER_HOUR = 4


class Parameters(NamedTuple):
    """The paper's constants, by its names. Those typed as arrays may differ between patients."""

    k_pg: Array | float  # pathogen growth
    k_cn: Array | float = 0.04  # highest induced supply of mediator
    k_nd: Array | float = 0.02  # phagocyte activation by damage,
    k_np: Array | float = 0.1  # by pathogen
    k_nn: Array | float = 0.01  # and by other phagocytes
    k_cnd: Array | float = 48.0  # weight of damage in inducing mediator
    p_inf: float = 20.0  # carrying capacity
    k_pm: float = 0.6  # killing by the local defence, with its
    k_mp: float = 0.01  # depletion,
    s_m: float = 0.005  # supply
    mu_m: float = 0.002  # and decay
    k_pn: float = 1.8  # killing by phagocytes
    s_nr: float = 0.08  # supply of resting phagocytes
    mu_nr: float = 0.12  # decay of resting phagocytes
    mu_n: float = 0.05  # decay of activated phagocytes
    k_dn: float = 0.35  # highest rate of damage
    x_dn: float = 0.06  # phagocyte level that gives half that rate
    mu_d: float = 0.02  # repair
    c_inf: float = 0.28  # mediator level that halves a signal
    s_c: float = 0.0125  # background supply of mediator
    mu_c: float = 0.1  # decay of mediator


def rates(state: Array, p: Parameters, infusion: Array | float = 0.0) -> Array:
    """The state's rate of change, with mediator infused at ``infusion`` an hour."""
    P, N, D, C = state
    inhibition = p.c_inf**2 / (p.c_inf**2 + C * C)
    active = inhibition * N
    activation = inhibition * (p.k_nn * N + p.k_np * P + p.k_nd * D)
    induction = inhibition * (N + p.k_cnd * D)
    switch = np.square(active * active * active)
    growth = p.k_pg * (1 - P / p.p_inf) - p.k_pm * p.s_m / (p.mu_m + p.k_mp * P)
    return np.array(
        [
            (growth - p.k_pn * active) * P,
            p.s_nr * activation / (p.mu_nr + activation) - p.mu_n * N,
            p.k_dn * switch / (p.x_dn**6 + switch) - p.mu_d * D,
            p.s_c + infusion + p.k_cn * induction / (1 + induction) - p.mu_c * C,
        ]
    )


def an_hour_later(state: Array, p: Parameters, infusion: Array | float = 0.0) -> Array:
    """The state after an hour, by classical Runge-Kutta."""
    step = 1 / STEPS_PER_HOUR
    for _ in range(STEPS_PER_HOUR):
        k1 = rates(state, p, infusion)
        k2 = rates(state + step / 2 * k1, p, infusion)
        k3 = rates(state + step / 2 * k2, p, infusion)
        k4 = rates(state + step * k3, p, infusion)
        state = state + step / 6 * (k1 + 2 * (k2 + k3) + k4)
    # A cleared pathogen decays for ever, and arithmetic on denormal numbers is slow.
    return np.maximum(state, 1e-30)
