"""The chosen numbers that shape a score. A model file holds them all, beside the fitted ones.

The defaults are for new models only, so changing one cannot change who gets in at a site.
Unless a source is given, each was chosen on the dev tests.
"""

from typing import Annotated

from msgspec import Meta, Struct

from rtverify.features.foreground import ForegroundParameters

Count = Annotated[int, Meta(ge=1, le=10_000)]
Copies = Annotated[int, Meta(ge=0, le=8)]
Positive = Annotated[float, Meta(gt=0, le=1e6)]
Size = Annotated[float, Meta(ge=0, le=1e6)]
Number = Annotated[float, Meta(ge=-1e6, le=1e6)]
Share = Annotated[float, Meta(ge=0, le=1)]

_LOOKS = (50, 75, 100, 130, 165, 205, 255, 320, 400, 500)


class SpeechParameters(Struct, frozen=True, kw_only=True):
    """What counts as speech: see `Endpointer` and `Speechiness`."""

    onset_frames: Count = 20
    blip_pause_frames: Count = 120
    word_frames: Count = 70
    """With no prompt, this little speech and then a long pause is passed over."""

    least_odds: Number = 1.5
    least_variety: Size = 1.8

    least_treble_db: Number = -24.0
    least_treble_deviation_db: Size = 1.3
    """Speech with less of either is narrow-band: see `Treble`."""

    first_treble_db: Number = -30.0
    hiss_treble_db: Number = -12.0
    """A first word may be dull, so its level must be below the first. Noise may hide its treble,
    so steady treble must also be below the second."""

    def admits(self, odds: float, variety: float) -> bool:
        return odds >= self.least_odds and variety >= self.least_variety

    def is_narrow_band(self, level_db: float, deviation_db: float, *, brief: bool) -> bool:
        steady = deviation_db < self.least_treble_deviation_db
        if brief:
            return level_db < self.first_treble_db or (steady and level_db < self.hiss_treble_db)
        return level_db < self.least_treble_db or steady


class EngineParameters(Struct, frozen=True, kw_only=True):
    """Each engine reads those that apply to it."""

    looks: Annotated[tuple[Count, ...], Meta(max_length=100)] = _LOOKS
    """After how many frames of speech the evidence is weighed."""

    cmn_prior_frames: Positive = 100.0

    relevance: Positive = 4.0
    """MAP adaptation goes half way to a speaker's own after this many frames of theirs."""

    beam: Size = 6.0
    """A component this many nats below a frame's best one is taken to have no share in it."""

    top_c: Annotated[int, Meta(ge=1, le=64)] = 5
    """A frame is scored on this many components (Reynolds, Quatieri and Dunn 2000)."""

    nap_power: Share = 0.1
    spread_emphasis: Size = 3.0
    """See `Cohort`."""

    anti_share: Share = 0.8
    """How much of an anti-model a large site's other voices make up. The cohort is the rest."""

    anti_voices: Positive = 2.0
    """With this many other voices, the site has half of that share."""

    parts: Annotated[int, Meta(ge=2, le=10)] = 3
    part_share: Annotated[float, Meta(ge=0.2, le=0.8)] = 0.4
    """An answer to a prompt is also scored in so many overlapping parts, each this share of it."""

    part_word_share: Share = 0.67
    """How much of a part's score is the digit-dependent one, if the engine has that."""

    gallery_voices: Count = 40
    """A larger site is represented by this many of its voices, so that a claim costs no more."""


class EnrolmentParameters(Struct, frozen=True, kw_only=True):
    noisy_copies: Copies = 2
    digit_copies: Copies = 2
    noisy_snr_db: tuple[Number, Number] = (8.0, 18.0)
    """A door is noisier than an enrolment, so models and templates are also made from copies."""

    line_hz: tuple[Positive, Positive] = (300.0, 3400.0)
    """Wide-band speech is enrolled for the telephone band through a line that passes this."""

    repeat_correlation: Share = 0.72
    """Two stretches that are more alike are one recording, which counts once: see `repeats.py`."""

    segment_frames: Count = 300
    least_segments: Count = 3
    """Speech is cut into segments about as long as an attempt."""

    most_segments: Count = 60
    most_takes: Count = 6
    most_embeddings: Count = 8
    """What a voiceprint is made from, and how many segments stand for the voice as an impostor."""

    growth: Share = 0.4
    """A member's score grows with about this power of how much speech their model is made from."""


class PromptParameters(Struct, frozen=True, kw_only=True):
    """A frame costs its distance from a template's state, less that from its nearest state."""

    cepstra: Annotated[int, Meta(ge=2, le=40)] = 15
    floor_db: Positive = 24.0
    shrinkage: Size = 0.3
    """See `TemplateFeatures` and `DigitTemplates`."""

    take_floor_db: Positive = 25.0
    state_share: Annotated[float, Meta(ge=0.3, le=1)] = 0.75
    """In a phrase a digit is quicker than alone, and does not die away. So a take's ends are cut
    where they are this far below its peak, and a template keeps this share of its frames."""

    hub_share: Share = 0.3
    """A state that is near to all the others is near to noise too. So this share of its mean
    distance from them is taken off its costs."""

    filler_cost: Size = 0.5
    """For a frame of speech that is in no digit."""

    silence_cost: Size = 0.1
    """For a frame in a digit that is not speech."""

    pace_cost: Size = 0.025
    """For a frame that is slower or quicker than at enrolment."""

    channel_frames: Positive = 70.0
    """After this much speech, half of any steady difference from enrolment is taken off."""

    other_margin: Number = 1.75
    fewer_margin: Number = -1.0
    more_margin: Number = 14.0
    """How much less than the prompt other digits may cost: as many of them, fewer, and more."""

    lead_in_margin: Size = 12.0
    """How much is added to `more_margin` for a whole word before the prompt."""

    pooled_shortfall: Size = 3.75
    """Two answers pass together if they miss those margins by no more than this in all."""

    second_other_margin: Number = 0.25
    """Else the second must pass alone, with this in place of `other_margin`."""

    worst_fit: Size = 0.34
    """The most that the prompt may cost for each frame of speech. Other words cost more."""

    band_frames: Count = 80
    """Nothing is decided early under a prompt, so the band is chosen from this much speech."""

    aside_frames: Count = 110
    aside_share: Share = 0.3
    attempt_fit: Size = 0.04
    """Speech that is not the prompt is passed over if it is no longer than the first. So it is if
    it scores under that share of the member's own, unless the prompt costs within `attempt_fit` of
    the best digits for each frame."""

    pause_frames: Count = 15
    settled_pause_frames: Count = 90
    """The pause after which a prompt has been said; and that after which no digit will follow."""


class Parameters(Struct, frozen=True, kw_only=True):
    speech: SpeechParameters = SpeechParameters()
    foreground: ForegroundParameters = ForegroundParameters()
    engine: EngineParameters = EngineParameters()
    enrolment: EnrolmentParameters = EnrolmentParameters()
    prompt: PromptParameters = PromptParameters()


DEFAULTS = {
    "gmm": Parameters(),
    "vq": Parameters(engine=EngineParameters(relevance=24.0)),
    "gaussian": Parameters(engine=EngineParameters(relevance=1000.0)),
    "neural": Parameters(
        engine=EngineParameters(looks=(80, 120, 170, 240, 330, 450), anti_share=0.6),
        enrolment=EnrolmentParameters(noisy_copies=1),
    ),
}
"""By engine. The network is slow, so it takes fewer looks and fewer copies."""
