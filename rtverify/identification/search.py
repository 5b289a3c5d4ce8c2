"""Which member is speaking, or nobody: posteriors, and the choice of least risk."""

from collections.abc import Mapping

import msgspec
import numpy as np

from rtverify.common.names import name_key
from rtverify.errors import RtverifyError
from rtverify.identification.losses import Losses
from rtverify.numeric.arrays import Floats
from rtverify.site.site import Site
from rtverify.verify.pipeline import Pipelines
from rtverify.verify.verifier import Verifier

NOBODY = "nobody"
NOBODY_PRIOR = 0.5


class Candidate(msgspec.Struct):
    """`speaker` is None for nobody. `risk` is the expected loss of choosing them.

    One who does not `pass` the false-accept rate for the whole search is never chosen.
    """

    speaker: str | None
    llr: float | None
    prior: float
    posterior: float
    risk: float
    passes: bool


class Identity(msgspec.Struct):
    speaker: str | None
    candidates: list[Candidate]


def identify(
    site: Site,
    samples: Floats,
    priors: Mapping[str, float] | None = None,
    losses: Losses | None = None,
) -> Identity:
    """Those with no prior share what is left, half of it going to nobody."""
    members = [person for person in site.roster.people() if not person.refusal()]
    names = [None, *(member.name for member in members)]
    places = {NOBODY: 0} | {name_key(m.name): at for at, m in enumerate(members, 1)}
    places[f"({NOBODY})"] = 0  # in case a member has that name

    def place(name: str) -> int:
        if name_key(name) not in places:
            raise RtverifyError(f"{name!r} is neither {NOBODY!r} nor a member who may come in")
        return places[name_key(name)]

    prior = _priors({place(name): chance for name, chance in (priors or {}).items()}, len(names))
    pipelines = Pipelines(samples)
    llrs: list[float | None] = [0.0]
    passes = [True]
    for member in members:
        claimed = site.claim(member.name, searched=len(members))
        verifier = Verifier(claimed, site.settings.limits)
        verifier.answer(pipelines.under(claimed.model))
        passes.append(verifier.finish().accepted)
        llrs.append(verifier.final_llr())
    joint = np.log(np.maximum(prior, 1e-300)) + [-np.inf if llr is None else llr for llr in llrs]
    posterior = np.exp(joint - np.logaddexp.reduce(joint))
    risk = 1 - posterior
    for (truth, choice), loss in (losses or {}).items():
        risk[place(choice)] += posterior[place(truth)] * (loss - (place(truth) != place(choice)))
    columns = zip(
        names, llrs, prior.tolist(), posterior.tolist(), risk.tolist(), passes, strict=True
    )
    candidates = sorted((Candidate(*row) for row in columns), key=lambda c: (c.risk, -c.posterior))
    return Identity(next(c.speaker for c in candidates if c.passes), candidates)


def _priors(given: dict[int, float], size: int) -> Floats:
    left, rest = 1 - sum(given.values()), [at for at in range(size) if at not in given]
    if (
        not all(0 <= chance <= 1 for chance in given.values())
        or left < -1e-6
        or (not rest and left > 1e-6)
    ):
        raise RtverifyError(
            f"priors are fractions that add up to 1, and these come to {1 - left:g}"
        )
    prior = np.zeros(size)
    prior[list(given)] = list(given.values())
    if 0 in rest and len(rest) > 1:
        prior[rest.pop(0)] = max(left, 0) * NOBODY_PRIOR
    prior[rest] = max(1 - prior.sum(), 0) / max(len(rest), 1)
    return prior
