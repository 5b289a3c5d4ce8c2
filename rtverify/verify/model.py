"""A model: its features, its engine with the cohort, its calibration, and its parameters.

It may hold a second model, for the telephone band. Its file holds every number that shapes a score.
Nothing in it is pickled.
"""

import functools
import hashlib
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from enum import StrEnum
from pathlib import Path
from typing import Any, Literal

import msgspec
import numpy as np

from rtverify.errors import LaterReleaseError, ModelError
from rtverify.features.enhancer import Enhancer
from rtverify.features.frontend import FeatureConfig, FrontEndParameters
from rtverify.models.cohort import Cohort
from rtverify.models.network import Network
from rtverify.numeric.arrays import Arrays, pack, unpack
from rtverify.verify import format_1
from rtverify.verify.calibration import SITE_ALONE, Calibration
from rtverify.verify.engines import Engine
from rtverify.verify.engines.classical import GaussianEngine, VqEngine
from rtverify.verify.engines.gmm import GmmEngine
from rtverify.verify.engines.neural import NeuralEngine
from rtverify.verify.parameters import DEFAULTS, Parameters

FORMAT = 2
MAX_BYTES = 1 << 30
DATA = Path(__file__).parents[1] / "data"
SHIPPED = DATA / "background.npz"
KNOWN_NETWORKS = (DATA / "campplus.npz",)
"""A cohort and a calibration for each of these networks. The networks themselves do not ship."""

_FAULTS = (
    *(LookupError, ValueError, TypeError, AttributeError, ArithmeticError, RecursionError),
    msgspec.MsgspecError,
)


_TELEPHONE_PREFIX = "telephone_"


class Band(StrEnum):
    WIDE = "wide"
    TELEPHONE = "telephone"


class Header(msgspec.Struct):
    format: int
    engine: Literal["gmm", "vq", "gaussian", "neural"]
    front_end: FrontEndParameters
    parameters: Parameters
    calibration: Calibration
    credits: str


@dataclass(frozen=True)
class Model:
    features: FeatureConfig
    engine: Engine[Any]
    parameters: Parameters
    calibration: Calibration
    credits: str = ""
    telephone: "Model | None" = None

    @property
    def band(self) -> Band:
        return Band.TELEPHONE if self.features.parameters.telephone else Band.WIDE

    @property
    def bands(self) -> dict[Band, "Model"]:
        """The model for each band that it hears."""
        return {model.band: model for model in (self, self.telephone) if model}

    def to_bytes(self) -> bytes:
        arrays = self._arrays()
        if self.telephone:
            arrays |= {_TELEPHONE_PREFIX + k: v for k, v in self.telephone._arrays().items()}
        return pack(arrays)

    def _arrays(self) -> Arrays:
        name: Any = self.engine.name
        front_end = self.features.parameters
        header = Header(FORMAT, name, front_end, self.parameters, self.calibration, self.credits)
        arrays = {"header": np.frombuffer(msgspec.json.encode(header), np.uint8)}
        return arrays | self.features.enhancer.arrays() | self.engine.arrays()

    @classmethod
    def load(cls, path: Path = SHIPPED) -> "Model":
        return ModelFile(read_model_file(path), str(path)).model()

    @classmethod
    def around(cls, network: Network) -> "Model":
        """The model for `network`, which is recognised by what it computes."""
        for path in KNOWN_NETWORKS:
            known = ModelFile(path.read_bytes(), str(path))
            if known.belongs_with(network):
                return known.model(network)
        return cls.uncalibrated(network)

    @classmethod
    def uncalibrated(cls, network: Network) -> "Model":
        shipped, parameters = cls.load().features, DEFAULTS["neural"]
        front_end = msgspec.structs.replace(shipped.parameters, filterbank_window=network.window)
        engine = NeuralEngine(parameters.engine, network, Cohort.empty(len(network.fingerprint)))
        return cls(FeatureConfig(shipped.enhancer, front_end), engine, parameters, SITE_ALONE)

    @functools.cached_property
    def feature_key(self) -> str:
        return feature_key(self.features, self.parameters)


class ModelFile:
    """A model file of any format so far, read but not yet joined to its network."""

    def __init__(self, data: bytes | Arrays, name: str) -> None:
        self.name, self._arrays = name, unpack(data, name) if isinstance(data, bytes) else data
        with self._explained():
            fields = msgspec.json.decode(self._arrays["header"].tobytes(), type=dict[str, Any])
            if fields["format"] > FORMAT:
                raise LaterReleaseError(name, fields["format"])
            if fields["format"] == 1:
                fields, names = format_1.upgrade_header(fields), format_1.ARRAY_NAMES
                self._arrays = {names.get(key, key): array for key, array in self._arrays.items()}
            self.header = msgspec.convert(fields, Header)
            self.features = FeatureConfig(Enhancer.from_arrays(self._arrays), self.header.front_end)

    def belongs_with(self, network: Network) -> bool:
        return "fingerprint" in self._arrays and network.computes(self._arrays["fingerprint"])

    def model(self, network: Network | None = None) -> Model:
        header = self.header
        with self._explained():
            engine = self._engine(network)
            if (header.front_end.filterbank_window is None) == (header.engine == "neural"):
                raise ValueError("its features are not its engine's")
            if header.engine != "neural":  # parts that do not fit fail here, and not at the door
                frames = np.eye(4, 2 * header.front_end.cepstra, dtype=np.float32)
                engine.speaker_model(engine.summarise(frames).statistics)
            telephone = self._telephone(network)
        rest = (header.parameters, header.calibration, header.credits)
        return Model(self.features, engine, *rest, telephone)

    def _telephone(self, network: Network | None) -> Model | None:
        arrays = {
            name.removeprefix(_TELEPHONE_PREFIX): array
            for name, array in self._arrays.items()
            if name.startswith(_TELEPHONE_PREFIX)
        }
        if not arrays:
            return None
        model = ModelFile(arrays, self.name).model(network)
        if model.band is not Band.TELEPHONE or self.header.front_end.telephone:
            raise ValueError("its bands are mixed up")
        return model

    def _engine(self, network: Network | None) -> Engine[Any]:
        arrays, parameters = self._arrays, self.header.parameters.engine
        if self.header.engine == "gmm":
            return GmmEngine.from_arrays(parameters, arrays)
        if self.header.engine == "neural":
            if network is None or not self.belongs_with(network):
                raise ModelError(f"{self.name} belongs with another ONNX model")
            cohort = Cohort.from_arrays(arrays, parameters.nap_power, parameters.spread_emphasis)
            return NeuralEngine(parameters, network, cohort)
        kind = VqEngine if self.header.engine == "vq" else GaussianEngine
        return kind(parameters, arrays["cmn_prior"], arrays["transform"], arrays["cohort_model"])

    @contextmanager
    def _explained(self) -> Iterator[None]:
        try:
            yield
        except _FAULTS as error:
            message = f"{self.name} is damaged, or is not an rtverify model ({error})"
            raise ModelError(message) from error


def feature_key(features: FeatureConfig, parameters: Parameters) -> str:
    """The same for two models if each can use the enrolment features that the other made."""
    enrolment = parameters.enrolment
    copies = (enrolment.noisy_copies, enrolment.digit_copies, enrolment.noisy_snr_db)
    line = enrolment.line_hz if features.parameters.telephone else None
    key = hashlib.sha256(msgspec.json.encode((features.parameters, copies, line)))
    for layer in features.enhancer.layers:
        key.update(layer.tobytes())
    return key.hexdigest()


def read_model_file(path: Path) -> bytes:
    try:
        if not path.is_file() and path.exists():
            raise ModelError(f"{path} is not a model file")
        if path.stat().st_size > MAX_BYTES:
            raise ModelError(f"{path} is larger than the limit of 1 GiB")
        return path.read_bytes()
    except OSError as error:
        raise ModelError(f"cannot read the model {path}: {error.strerror}") from error
