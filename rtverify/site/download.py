"""Fetching the default neural model: the only thing for which rtverify uses the internet."""

import hashlib
import tempfile
from pathlib import Path
from typing import NamedTuple

from rtverify.errors import ModelError, require_extra
from rtverify.models.network import load_onnxruntime


class Published(NamedTuple):
    repository: str
    file: str
    revision: str
    sha256: str

    @property
    def address(self) -> str:
        return f"https://huggingface.co/{self.repository}/resolve/{self.revision}/{self.file}"


CAMPPLUS = Published(
    "csukuangfj/speaker-embedding-models",
    "3dspeaker_speech_campplus_sv_zh_en_16k-common_advanced.onnx",
    "0743f301363dec56491a490f6d6cbc9d67f9a3bf",
    "aa3cfc16963a10586a9393f5035d6d6b57e98d358b347f80c2a30bf4f00ceba2",
)


def download(model: Published = CAMPPLUS) -> bytes:
    require_extra("neural", "huggingface_hub")
    load_onnxruntime()  # no use downloading what cannot be run
    from huggingface_hub import hf_hub_download

    with tempfile.TemporaryDirectory() as cache:  # the site keeps the only copy
        try:
            path = hf_hub_download(
                model.repository, model.file, revision=model.revision, cache_dir=cache, token=False
            )
        except Exception as error:  # its HTTP library's errors come through too
            cause = str(error.__cause__ or error).strip().partition("\n")[0]
            raise ModelError(
                f"could not download {model.address} ({cause})."
                " Fetch it on another machine, and give it with --model FILE"
            ) from error
        data = Path(path).read_bytes()
    if hashlib.sha256(data).hexdigest() != model.sha256:
        raise ModelError(f"the download of {model.file} has the wrong SHA-256, so it was not used")
    return data
