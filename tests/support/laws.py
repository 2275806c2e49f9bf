"""Whether draws fit a law that is known exactly."""

import numpy as np
from scipy import stats

RISK = 1e-9


def is_plausible(seen, trials, chances):
    """Binomial tails and a union bound: a correct sampler fails with chance at most RISK."""
    seen, chances = np.array(seen), np.clip(chances, 0, 1)
    tails = np.minimum(
        stats.binom.cdf(seen, trials, chances), stats.binom.sf(seen - 1, trials, chances)
    )
    return tails.min() > RISK / (2 * len(seen))
