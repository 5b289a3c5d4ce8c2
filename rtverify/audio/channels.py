"""Turning sound of any rate and channel count into 16 kHz mono, from the channel with the speech.

Mixing would cancel a pair of which one is inverted, and the loudest channel may only hiss or hum.
Speech is told from those by its level, which rises and falls with every syllable.
"""

from collections import deque

import numpy as np
import soxr

from rtverify.audio import RATE
from rtverify.errors import AudioError
from rtverify.numeric.arrays import Floats, single

MAX_CHANNELS = 8
RATES = range(8000, 192_001)

BLOCKS_A_SECOND = 50
METER_RATE = 8000  # enough samples to measure a level; aliasing does not change it
EMPHASIS_LAG = 3  # a difference over this keeps vowels and loses rumble, whose level wanders
SILENCE_DB = -95.0  # about the rounding error of 16-bit samples
QUIET_ROOM_DB = -65.0
ROOM_MARGIN_DB = 10.0
STEADY_DB = 4.0  # mains buzz moves by up to 3 dB between blocks, and hiss by less
MOST_MOVEMENT_DB = 10.0
STIR_BLOCKS = BLOCKS_A_SECOND // 2  # longer than the gaps between words
DECAY = 1 - 1 / (3 * BLOCKS_A_SECOND)  # speech is remembered for about 3 s
SPEECH_MOVEMENT_DB = 5 * MOST_MOVEMENT_DB  # a click moves four blocks, and a switch two
LEAD = 1.5  # how many times a channel's movement must be the chosen one's to take over


class Mono:
    """A stream's conversion to 16 kHz mono. The result does not depend on how it is cut up.

    `channel` is counted from 1. With None, the channel that has the speech is followed.
    """

    def __init__(self, rate: int, channels: int, channel: int | None = None) -> None:
        if rate not in RATES:
            raise AudioError(f"its rate is {rate} Hz, outside 8 to 192 kHz")
        if not 1 <= channels <= MAX_CHANNELS:
            raise AudioError(f"it has {channels} channels, outside 1 to {MAX_CHANNELS}")
        if channel is not None and not 1 <= channel <= channels:
            raise AudioError(f"it has no channel {channel}: it has {channels}, counted from 1")
        self._column = (channel or 1) - 1
        self._follower = _Follower(rate, channels) if channel is None and channels > 1 else None
        self._resampler = soxr.ResampleStream(rate, RATE, 1) if rate != RATE else None

    def __call__(self, columns: Floats) -> Floats:
        """The next samples, which may be none, from float32 of shape (n, channels)."""
        samples = single(self._follower(columns) if self._follower else columns[:, self._column])
        return single(self._resampler.resample_chunk(samples)) if self._resampler else samples

    def flush(self) -> Floats:
        """The samples still held back, once the stream has ended."""
        tail = single(self._follower.flush()) if self._follower else np.empty(0, np.float32)
        return single(self._resampler.resample_chunk(tail, last=True)) if self._resampler else tail

    @property
    def better_channel(self) -> int | None:
        """The channel with the most speech so far, if any sound has come from another."""
        return self._follower.better_channel if self._follower else None


class _Meter:
    """How far one channel's level has been moving, in dB, beyond what steady noise does."""

    def __init__(self) -> None:
        self.level_db = SILENCE_DB
        self.recent = 0.0
        self.total = 0.0
        self._earlier_db: deque[float] = deque(maxlen=2)
        self._movements: deque[float] = deque(maxlen=STIR_BLOCKS)

    def add(self, level_db: float, emphasised_db: float) -> None:
        movement = 0.0
        # A device may begin with digital silence, after which even hiss would seem to move.
        if level_db > SILENCE_DB:
            if self._earlier_db:
                change_db = abs(emphasised_db - self._earlier_db[0])
                movement = min(max(change_db - STEADY_DB, 0.0), MOST_MOVEMENT_DB)
            self._earlier_db.append(emphasised_db)
        self.level_db = level_db
        self.recent = DECAY * self.recent + movement
        self.total += movement
        self._movements.append(movement)

    @property
    def likeness_to_room(self) -> float:
        """Digital silence is least like one, or a door in noise would seem to be muted."""
        return -abs(self.level_db - QUIET_ROOM_DB) if self.level_db > SILENCE_DB else SILENCE_DB

    @property
    def stir(self) -> float:
        """The movement of the last moment, which may be the start of speech."""
        return sum(self._movements)


class _Follower:
    """Takes each block of 20 ms from the channel that seems to have the speech by its end."""

    def __init__(self, rate: int, channels: int) -> None:
        self._block = rate // BLOCKS_A_SECOND
        self._stride = rate // METER_RATE
        self._held: Floats = np.empty((0, channels), np.float32)
        self._meters = [_Meter() for _ in range(channels)]
        self._column = 0
        self._used: set[int] = set()
        self._heard_speech = False

    def __call__(self, columns: Floats) -> Floats:
        if len(self._held):
            columns = np.concatenate([self._held, columns])
        count = len(columns) // self._block
        self._held = columns[count * self._block :].copy()
        blocks = columns[: count * self._block].reshape(count, self._block, len(self._meters))

        thinned = single(blocks[:, :: self._stride].transpose(0, 2, 1))
        levels = _levels_db(thinned)
        emphasised = _levels_db(thinned[..., EMPHASIS_LAG:] - thinned[..., :-EMPHASIS_LAG])
        chosen = []
        for block_levels, block_emphasised in zip(levels, emphasised, strict=True):
            for column, meter in enumerate(self._meters):
                meter.add(block_levels[column], block_emphasised[column])
            self._column = self._choose()
            chosen.append(self._column)
        self._used.update(chosen)
        return blocks[np.arange(count), :, np.array(chosen, int)].ravel()

    def flush(self) -> Floats:
        tail, self._held = self._held[:, self._column], self._held[:0]
        return tail

    @property
    def better_channel(self) -> int | None:
        totals = [meter.total for meter in self._meters]
        best = self._unless_beaten(totals, LEAD * totals[self._column])
        return best + 1 if self._used - {best} else None

    def _choose(self) -> int:
        recent = [meter.recent for meter in self._meters]
        if self._heard_speech:
            return self._unless_beaten(recent, LEAD * recent[self._column] + SPEECH_MOVEMENT_DB)
        if max(recent) > SPEECH_MOVEMENT_DB:
            self._heard_speech = True
            return self._unless_beaten(recent, LEAD * recent[self._column])
        stirs = [meter.stir for meter in self._meters]
        if max(stirs) > STEADY_DB:
            return self._unless_beaten(stirs, LEAD * stirs[self._column] + STEADY_DB)
        # Until somebody speaks, a working microphone is the channel most like a quiet room.
        likeness = [meter.likeness_to_room for meter in self._meters]
        return self._unless_beaten(likeness, likeness[self._column] + ROOM_MARGIN_DB)

    def _unless_beaten(self, scores: list[float], bar: float) -> int:
        """The chosen column, or the one with the best score if that is over `bar`."""
        best = max(scores)
        return scores.index(best) if best > bar else self._column


def _levels_db(blocks: Floats) -> list[list[float]]:
    """The level of each block and channel, from samples of shape (blocks, channels, n)."""
    power = np.maximum(blocks.var(axis=2, dtype=float), 1e-20)
    levels: list[list[float]] = np.maximum(10 * np.log10(power), SILENCE_DB).tolist()
    return levels
