"""A model file: how to hear, the engine with its cohort, and the calibration.

Nothing is pickled.
"""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Annotated, Any, Literal

import msgspec
import numpy as np

from rtverify.errors import LaterReleaseError, ModelError
from rtverify.features.enhancer import BANDS, Enhancer
from rtverify.features.filterbank import Window
from rtverify.features.frontend import Features
from rtverify.models.cohort import Cohort
from rtverify.numeric.arrays import Arrays, pack, unpack
from rtverify.verify.calibration import SITE_ALONE, Calibration
from rtverify.verify.engines import Engine
from rtverify.verify.engines.classical import GaussianEngine, VqEngine
from rtverify.verify.engines.gmm import GmmEngine
from rtverify.verify.engines.neural import FILTERBANK, Network, NeuralEngine

FORMAT = 1
MAX_BYTES = 1 << 30
DATA = Path(__file__).parents[1] / "data"
SHIPPED = DATA / "background.npz"
KNOWN_NETWORKS = (DATA / "campplus.npz",)
"""A cohort and a calibration for each of these networks. The networks themselves do not ship."""


class _Version(msgspec.Struct):
    format: int


class Header(_Version):
    engine: Literal["gmm", "vq", "gaussian", "neural"]
    cepstra: Annotated[int, msgspec.Meta(ge=6, le=BANDS)]
    calibration: Calibration
    credits: str
    window: Window = "povey"


def read_header(arrays: Arrays, name: str) -> Header:
    text = arrays["header"].tobytes()
    if (version := msgspec.json.decode(text, type=_Version).format) > FORMAT:
        raise LaterReleaseError(name, version)
    return msgspec.json.decode(text, type=Header)


@dataclass(frozen=True)
class Model:
    features: Features
    engine: Engine[Any]
    calibration: Calibration
    credits: str = ""

    def to_bytes(self) -> bytes:
        header = {
            "format": FORMAT,
            "engine": self.engine.name,
            "cepstra": self.features.cepstra,
            "calibration": self.calibration,
            "credits": self.credits,
            "window": (self.features.filterbank or FILTERBANK).window,
        }
        arrays = {"header": np.frombuffer(msgspec.json.encode(header), np.uint8)}
        return pack(arrays | self.features.enhancer.arrays() | self.engine.arrays())

    @classmethod
    def from_bytes(cls, data: bytes, name: str, network: Network | None = None) -> "Model":
        arrays = unpack(data, name)
        try:
            header = read_header(arrays, name)
            engine: Engine[Any]
            if header.engine == "neural":
                if network is None or not network.computes(arrays["fingerprint"]):
                    raise ModelError(f"{name} belongs with another ONNX model")
                engine = NeuralEngine(network, Cohort.from_arrays(arrays))
            elif header.engine == "gmm":
                engine = GmmEngine.from_arrays(arrays)
            else:
                kind = VqEngine if header.engine == "vq" else GaussianEngine
                engine = kind(arrays["prior"], arrays["transform"], arrays["cohort_model"])
            bank = replace(FILTERBANK, window=header.window) if header.engine == "neural" else None
            features = Features(Enhancer.from_arrays(arrays), header.cepstra, bank)
            if not bank:  # parts that do not fit together fail here, and not at the door
                engine.model(
                    engine.describe(np.eye(4, 2 * header.cepstra, dtype=np.float32)).statistics
                )
        except (
            KeyError,
            ValueError,
            TypeError,
            IndexError,
            ArithmeticError,
            RecursionError,
            msgspec.MsgspecError,
        ) as error:
            raise ModelError(f"{name} is damaged, or is not an rtverify model ({error})") from error
        return cls(features, engine, header.calibration, header.credits)

    @classmethod
    def load(cls, path: Path = SHIPPED) -> "Model":
        return cls.from_bytes(read_model_file(path), str(path))

    @classmethod
    def around(cls, network: Network) -> "Model":
        """The model for `network`, which is recognised by what it computes."""
        for path in KNOWN_NETWORKS:
            data = path.read_bytes()
            if network.computes(unpack(data, str(path))["fingerprint"]):
                return cls.from_bytes(data, str(path), network)
        return cls.uncalibrated(network)

    @classmethod
    def uncalibrated(cls, network: Network) -> "Model":
        plain = cls.load().features
        engine = NeuralEngine(network, Cohort.empty(len(network.fingerprint)))
        return cls(Features(plain.enhancer, plain.cepstra, network.filterbank), engine, SITE_ALONE)


def read_model_file(path: Path) -> bytes:
    try:
        if not path.is_file() and path.exists():
            raise ModelError(f"{path} is not a model file")
        if path.stat().st_size > MAX_BYTES:
            raise ModelError(f"{path} is larger than the limit of 1 GiB")
        return path.read_bytes()
    except OSError as error:
        raise ModelError(f"cannot read the model {path}: {error.strerror}") from error
