"""Corpora: a folder with a folder for each speaker, or a Kaldi data directory."""

from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from rtverify.audio import RATE
from rtverify.audio.files import read_audio
from rtverify.audio.folders import recordings_in
from rtverify.common.text import line_error, numbered_lines
from rtverify.errors import RtverifyError
from rtverify.numeric.arrays import Floats


class CorpusFile(NamedTuple):
    """One speaker's recording, or the `spans` of it, in seconds, that are theirs."""

    speaker: str
    path: Path
    spans: tuple[tuple[float, float], ...] = ()

    def read(self) -> list[Floats]:
        samples = read_audio(self.path)
        return [samples[int(a * RATE) : int(b * RATE)] for a, b in self.spans] or [samples]


def read_corpus(folders: list[Path]) -> list[CorpusFile]:
    """Every recording, by speaker.

    A file that is in no speaker's folder is a speaker of its own.
    """
    recordings: list[CorpusFile] = []
    for folder in folders:
        found = list(_kaldi(folder) if (folder / "wav.scp").exists() else _tree(folder))
        if not found:
            raise RtverifyError(f"there are no recordings in {folder}")
        prefix = f"{folder.absolute().name}/" if len(folders) > 1 else ""
        recordings += (r._replace(speaker=prefix + r.speaker) for r in found)
    return sorted(recordings)


def kaldi_paths(folder: Path) -> dict[str, Path]:
    """Each id in `wav.scp`, and its file: in the directory if it is there, else from here."""
    paths = {}
    for number, key, rest in _table(folder / "wav.scp"):
        if rest.endswith("|"):
            raise line_error(
                folder / "wav.scp", number, "commands are not run: name the file itself"
            )
        path = Path(rest.strip('"'))
        paths[key] = (folder / path if (folder / path).exists() else path).absolute()
    return paths


def _tree(folder: Path) -> Iterator[CorpusFile]:
    for path in recordings_in(folder):
        yield CorpusFile(path.relative_to(folder).parts[0], path.absolute())


def _kaldi(folder: Path) -> Iterator[CorpusFile]:
    paths = kaldi_paths(folder)
    speakers = {key: speaker for _, key, speaker in _table(folder / "utt2spk")}
    segmented = (folder / "segments").exists()
    listing = folder / ("segments" if segmented else "wav.scp")
    spans: dict[tuple[str, Path], list[tuple[float, float]]] = {}
    for number, key, rest in _table(listing):
        try:
            if segmented:
                recording, start, end = rest.split()
                span = float(start), float(end) if float(end) >= 0 else 1e6
                if not 0 <= span[0] < span[1] <= 1e6:
                    raise ValueError
                spans.setdefault((speakers[key], paths[recording]), []).append(span)
            else:
                spans[speakers[key], paths[key]] = []
        except KeyError as error:
            raise line_error(listing, number, f"{error} is not in utt2spk or wav.scp") from error
        except ValueError as error:
            raise line_error(listing, number, "expected UTTERANCE RECORDING START END") from error
    return (CorpusFile(speaker, path, tuple(parts)) for (speaker, path), parts in spans.items())


def _table(path: Path) -> Iterator[tuple[int, str, str]]:
    for number, line in numbered_lines(path):
        if len(fields := line.split(maxsplit=1)) == 1:
            raise line_error(path, number, "expected an id and a value")
        if fields:
            yield number, fields[0], fields[1].strip()
