"""What the values and the name of a status column mean."""

import numpy as np
import pandas as pd
import pytest

from nearwise._supervision.targets.statuses import Statuses


@pytest.mark.parametrize(
    ("name", "cells", "said", "codes"),
    [
        ("died", [1, 0, None], {}, [1, 0, np.nan]),
        ("status", ["Dead", "died", "ALIVE", "0"], {}, [1, 1, 0, 0]),
        ("OS_STATUS", ["1:DECEASED", "0:LIVING"], {}, [1, 0]),
        ("status", ["relapse", "censored"], {}, [1, 0]),
        ("status", [1, 2], {"event": "2"}, [0, 1]),
        ("status", [1, 2], {"censored": 2}, [1, 0]),
        ("censored", [1, 0], {}, [0, 1]),
        ("isCensored", [True, False], {}, [0, 1]),
        ("alive_at_end", ["yes", "no"], {}, [0, 1]),
        ("CNSR", [0, 1, 2], {}, [1, 0, 0]),
        ("censored", [1, 0], {"event": 1}, [1, 0]),
        ("censored", ["dead", "alive"], {}, [1, 0]),
        ("not_censored", [1, 0], {}, [1, 0]),
        ("uncensored", [1, 0], {}, [1, 0]),
        ("cens", [1, 0], {"censored": 1}, [0, 1]),
        ("status", [2, 0, 10], {}, [1, 0, 2]),
        ("status", [2.0, 0.0, 1.0], {"event": 2}, [1, 0, 2]),
        ("status", [1, 2, 3], {"censored": 2}, [1, 0, 2]),
        ("status", ["stroke", "Lost to follow-up", "alive", "death"], {}, [2, 0, 0, 1]),
        ("cause", ["heart", None, "cancer"], {"censored": ""}, [2, 0, 1]),
        ("cause", ["a", "moved", "left"], {"censored": ["moved", "left"]}, [1, 0, 0]),
    ],
)
def test_a_status_is_read_as_it_is_meant(name, cells, said, codes):
    cells = pd.Series(cells, name=name)
    np.testing.assert_array_equal(Statuses.infer(cells, **said).codes(cells), codes)


@pytest.mark.parametrize(
    ("said", "message"),
    [
        ({"event": 5}, "names '5', but the statuses are '0', '1', '2'"),
        ({"event": 1, "censored": 1}, "the event and censoring"),
        ({"event": 0}, "censoring with censored="),
    ],
)
def test_what_the_user_says_must_fit(said, message):
    with pytest.raises(ValueError, match=message):
        Statuses.infer(pd.Series([0, 1, 2]), **said)


def test_a_status_that_training_lacked_is_refused():
    with pytest.raises(ValueError, match="'3' is neither censoring nor one of the model's causes"):
        Statuses([1, 2], [0]).codes(pd.Series([0, 3]))
