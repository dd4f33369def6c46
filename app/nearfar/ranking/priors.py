"""The prior that prices a vote, and the episode penalty."""

import numpy as np
from numpy.typing import NDArray

from nearfar.domain.listed import Mask, Scores, Slots
from nearfar.domain.moments import DAY, HOUR
from nearfar.domain.ranking import Ranking

# A curve that only underflows is not a weight of zero: the vote is still cast.
_SMALLEST = 1e-200
_PENALTY_AN_HOUR = 0.01
_DEEPEST_PENALTY = 0.5


def far_rows_vote(ranking: Ranking) -> bool:
    """False under each of the settings that give the window-only answer."""
    within_reach = ranking.reach == "all" or ranking.reach > ranking.window
    return within_reach and ranking.far_limit != 0 and (ranking.w > 0 or ranking.prior == "age")


def prior(ranking: Ranking, positions: Slots, pinned: Mask, ages: NDArray[np.int64]) -> Scores:
    """For rows within reach. `ages` is in microseconds, and negative for a row dated in the future."""
    if ranking.prior == "age":
        with np.errstate(over="ignore"):
            half_lives = np.maximum(ages, 0) / (ranking.half_life_days * DAY)
        curve = ranking.w + (1 - ranking.w) * np.exp2(-half_lives)
        return np.where(pinned, 1.0, np.maximum(curve, _SMALLEST))
    near = (positions < ranking.window) | pinned
    if ranking.prior == "step":
        return np.where(near, 1.0, ranking.w)
    depth = (ranking.window / np.maximum(positions, ranking.window)) ** ranking.depth_exponent
    return np.where(near, 1.0, ranking.w * np.maximum(depth, _SMALLEST))


def episode_penalty(latest_episode: int, timestamps: NDArray[np.int64], spared: Mask) -> Scores:
    """max(0.5, exp(-0.01 * hours before the latest episode)); 1 for episodes and pinned rows."""
    hours = np.maximum(latest_episode - timestamps, 0) / HOUR
    return np.where(spared, 1.0, np.maximum(_DEEPEST_PENALTY, np.exp(-_PENALTY_AN_HOUR * hours)))
