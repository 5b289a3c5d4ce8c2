"""A site's own calibrations, from `rtverify tune`, which stand in for its model's."""

import functools
from typing import Any

import msgspec

from rtverify.errors import DamageError
from rtverify.store.store import Store
from rtverify.verify import format_1
from rtverify.verify.calibration import Calibration
from rtverify.verify.model import FORMAT, Band, Model


class _Stored(msgspec.Struct):
    """`format` is that of the model files whose calibrations these are written like."""

    format: int
    calibration: dict[str, Any] | None = None
    telephone: dict[str, Any] | None = None


class Calibrations:
    """Of the model whose key is `key`, for each band."""

    def __init__(self, store: Store, key: str, model: Model) -> None:
        self._store, self._key, self._model = store, key, model
        self._tuned = functools.lru_cache(1)(self._decode)

    def __getitem__(self, band: Band) -> Calibration:
        tuned = self._tuned(self._store.models.tuning(self._key))
        return tuned.get(band, self._model.bands[band].calibration)

    def __setitem__(self, band: Band, calibration: Calibration) -> None:
        with self._store.transaction(write=True):
            tuned = self._tuned(self._store.models.tuning(self._key)) | {band: calibration}
            stored = _Stored(FORMAT, *(msgspec.to_builtins(tuned.get(band)) for band in Band))
            self._store.models.set_tuning(self._key, msgspec.json.encode(stored).decode())

    def _decode(self, text: str | None) -> dict[Band, Calibration]:
        if text is None:
            return {}
        try:
            stored = msgspec.json.decode(text, type=_Stored)
            found = {Band.WIDE: stored.calibration, Band.TELEPHONE: stored.telephone}
            if stored.format == 1:
                engine = self._model.engine.name
                found = {Band.WIDE: format_1.upgrade_calibration(stored.calibration or {}, engine)}
            return {b: msgspec.convert(f, Calibration) for b, f in found.items() if f is not None}
        except (msgspec.MsgspecError, LookupError, ValueError, TypeError) as error:
            raise DamageError(
                f"the tuning in {self._store.home.voices} is damaged: run rtverify tune --undo"
            ) from error
