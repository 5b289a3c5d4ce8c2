"""Vector quantisation. For Mahalanobis distortion, whiten the frames first."""

import numpy as np

from rtverify.models.gmm import Gmm
from rtverify.numeric.arrays import Floats


def as_mixture(codewords: Floats) -> Gmm:
    """The mixture whose likeliest component is always the nearest codeword."""
    return Gmm(np.full(len(codewords), 1 / len(codewords)), codewords, np.ones_like(codewords))


def distortion(codebook: Gmm, frames: Floats) -> Floats:
    """Each frame's squared distance to its nearest codeword."""
    size, dimensions = codebook.means.shape
    peak = -np.log(size) - dimensions / 2 * np.log(2 * np.pi)
    return np.asarray(2 * (peak - codebook.align(frames, beam=0).log_likelihood))
