"""A speaker embedding network, run by onnxruntime."""

import os
from types import ModuleType

import numpy as np

from rtverify.audio import RATE
from rtverify.errors import ModelError, require_extra
from rtverify.features.filterbank import FULL_SCALE, Window
from rtverify.features.frontend import NETWORK_MEL
from rtverify.numeric.arrays import Floats, single, unit

LEAST_ONNXRUNTIME = (1, 29)
"""Earlier releases divide wrongly in `AveragePool`, which CAM++ uses throughout."""

FRAMEWORKS = ("wespeaker", "3d-speaker")


def load_onnxruntime() -> ModuleType:
    require_extra("neural", "onnxruntime")
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"  # it is read only as the library loads
    import onnxruntime

    if tuple(map(int, onnxruntime.__version__.split(".")[:2])) < LEAST_ONNXRUNTIME:
        raise ModelError(
            f"onnxruntime {onnxruntime.__version__} computes speaker models wrongly:"
            ' run pip install "onnxruntime>=1.29"'
        )
    module: ModuleType = onnxruntime
    return module


class Network:
    """A WeSpeaker or 3D-Speaker model, which its metadata describes as for sherpa-onnx."""

    def __init__(self, data: bytes, name: str) -> None:
        onnxruntime = load_onnxruntime()
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = options.inter_op_num_threads = 1  # no threads that spin
        options.log_severity_level = 4
        try:
            self._session = onnxruntime.InferenceSession(data, options, ["CPUExecutionProvider"])
        except Exception as error:  # onnxruntime's errors share no base class
            raise ModelError(f"{name} is not an ONNX model that can be loaded ({error})") from error
        metadata = self._session.get_modelmeta().custom_metadata_map
        for key, allowed in (
            ("framework", FRAMEWORKS),
            ("sample_rate", (str(RATE),)),
            ("normalize_samples", ("0", "1")),
            ("feature_normalize_type", ("", "global-mean")),
        ):
            if (found := metadata.get(key, "")) not in allowed:
                raise ModelError(
                    f"{name} is not a WeSpeaker or 3D-Speaker model at 16 kHz: its metadata's"
                    f" {key} is {found!r}, not {' or '.join(map(repr, allowed))}"
                )
        self._offset = np.float32(2 * np.log(FULL_SCALE) * int(metadata["normalize_samples"]))
        # WeSpeaker trains on a Hamming window with the mean removed. Its metadata says neither.
        wespeaker = metadata["framework"] == "wespeaker"
        self._centre = wespeaker or bool(metadata.get("feature_normalize_type"))
        self.window: Window = "hamming" if wespeaker else "povey"
        try:
            self._input = self._session.get_inputs()[0].name
            self.fingerprint = self.embed(_probe())
        except Exception as error:
            raise ModelError(f"{name} does not embed 80 filterbank bands ({error})") from error
        size = len(self.fingerprint)
        if metadata.get("output_dim", str(size)) != str(size) or not self.fingerprint.any():
            raise ModelError(f"{name} does not give the embedding that its metadata describes")

    def embed(self, energies: Floats) -> Floats:
        """A unit vector, for log energies of shape (frames, 80)."""
        energies = energies - (energies.mean(axis=0) if self._centre else self._offset)
        embedding = self._session.run(None, {self._input: single(energies[None])})[0].ravel()
        if not np.isfinite(embedding).all():
            raise ModelError("the neural model gave an embedding that is not all numbers")
        return unit(embedding)

    def computes(self, fingerprint: Floats) -> bool:
        """Whether this is the network that gave `fingerprint`, however it was exported."""
        same_size = fingerprint.shape == self.fingerprint.shape
        return same_size and float(fingerprint @ self.fingerprint) > 0.9999


def _probe() -> Floats:
    """Fixed, vaguely speech-like input."""
    time, band = np.ogrid[:150, : NETWORK_MEL.bands]
    ripples = np.sin(band * (0.9 + 0.2 * np.sin(time / 17))) + np.cos(band / 7 + time / 5)
    return single(14 + 2 * ripples + 3 * np.sin(time / 4) - band / 25)
