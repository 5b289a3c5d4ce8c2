"""What an impostor will score who speaks where a member enrolled.

Such an impostor shares the member's microphone, room and noise, and is a peer. So is another voice
that enrolled there. One from elsewhere scores about nothing, and says nothing of the door. Only
scores tell the two apart: where a recording is said to come from has no part in it.
"""

from typing import Any, NamedTuple

import msgspec
import numpy as np

from rtverify.verify.parameters import Number, Positive


class Likenesses(NamedTuple):
    """How far the site's other voices are known to share a member's microphone, room and words.

    A voice's likeness is its mean score under the member's model, as a share of the member's `own`.
    Neither has the anti-model taken off. `contrast` is that of the member's speech, and `digits`
    the share of it that is digits. `others_contrast` is weighted by likeness.
    """

    own: Any
    contrast: Any
    digits: Any
    mean: Any = 0.0
    mean_square: Any = 0.0
    others_contrast: Any = 0.0


class Peers(NamedTuple):
    """As how many peers the other voices `count`, and how much more than they a peer scores.

    `forecast` is a peer's score as the member's own speech foretells it, with no other voice.
    """

    count: Any
    unseen_score: Any
    forecast: Any


class PeerModel(msgspec.Struct, frozen=True, kw_only=True):
    """The forecast: a share of the member's own score, and terms in units of a weak member's.

    It is fitted to sites at which everybody enrolled in one place.
    """

    by_own: Number
    bias: Number = 0.0
    by_contrast: Number = 0.0
    by_digits: Number = 0.0

    least_likeness: Positive = 0.1
    """No real door makes its speakers less alike than this."""

    forecast_voices: Positive = 1.0
    """Beside the other voices, the forecast counts as this many."""

    def peers(self, seen: Likenesses, others: Any, unit: float) -> Peers:
        """By the method of moments, for voices that have either a peer's likeness or none.

        Their mean square over their mean is then a peer's likeness, however many have none. Where
        their speech is clearer than the member's, they share only a part of the member's channel.
        It takes one member as numbers, or many as arrays.
        """
        own = np.maximum(seen.own, 1e-6)
        terms = self.bias + self.by_contrast * seen.contrast + self.by_digits * seen.digits
        forecast = np.maximum(self.by_own + unit * terms / own, self.least_likeness)
        clearer = unit * self.by_contrast * (seen.contrast - seen.others_contrast) / own

        total = others * np.maximum(seen.mean, 0)
        squares = others * seen.mean_square + total * np.maximum(clearer, 0)
        prior = self.forecast_voices * forecast
        likeness = np.maximum((squares + prior * forecast) / (total + prior), self.least_likeness)
        count = np.minimum(total / likeness, others)
        return Peers(count, np.maximum(likeness - seen.mean, 0) * own, forecast * own)
