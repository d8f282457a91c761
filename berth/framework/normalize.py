"""kube-scheduler's usual rescaling of scores, in its whole numbers."""

import numpy as np

from berth.framework.verdicts import Mask, Scores


def share_of_best(scores: Scores, feasible: Mask) -> Scores | float:
    best = scores.max(where=feasible, initial=0)
    result: Scores | float = np.floor(scores * 100 / best) if best else 0.0
    return result
