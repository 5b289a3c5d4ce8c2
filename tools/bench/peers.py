"""The peers' side of the benchmark. It runs in their own environment, and prints CPU seconds.

peers.py classic FILE...       peers.py sherpa MODEL FILE...       peers.py em FRAMES.npy
"""

import json
import os
import resource
import sys
import time
import warnings

import numpy as np
import soundfile

os.environ["ORT_DISABLE_TELEMETRY"] = "1"  # before sherpa-onnx loads onnxruntime

COMPONENTS, CEPSTRA = 256, 20


def mixture(seed):
    from sklearn.mixture import GaussianMixture

    model, random = GaussianMixture(COMPONENTS, covariance_type="diag"), np.random.default_rng(seed)
    model.weights_ = np.full(COMPONENTS, 1 / COMPONENTS, np.float32)
    model.means_ = random.normal(size=(COMPONENTS, 2 * CEPSTRA)).astype(np.float32)
    model.precisions_cholesky_ = np.full_like(model.means_, 0.2)
    return model


def classic(*files):
    """webrtcvad, kaldi-native-fbank, and two float32 scikit-learn mixtures on the speech."""
    import kaldi_native_fbank as knf
    import webrtcvad

    target, anti, options = mixture(0), mixture(1), knf.MfccOptions()
    options.frame_opts.dither, options.mel_opts.num_bins, options.num_ceps = 0, 40, CEPSTRA

    def run(file):
        samples, vad = soundfile.read(file, dtype="int16")[0], webrtcvad.Vad(1)
        data = samples.tobytes()
        voiced = np.repeat(
            [vad.is_speech(data[at : at + 640], 16_000) for at in range(0, len(data) - 639, 640)], 2
        )
        mfcc = knf.OnlineMfcc(options)
        mfcc.accept_waveform(16_000, samples.astype(np.float32).tolist())
        cepstra = np.array([mfcc.get_frame(at) for at in range(mfcc.num_frames_ready)], np.float32)
        frames = np.hstack([cepstra - cepstra.mean(axis=0), np.gradient(cepstra, axis=0)])[
            voiced[: len(cepstra)]
        ]
        return (target.score_samples(frames) - anti.score_samples(frames)).sum()

    return timed(run, files)


def sherpa(model, *files):
    import sherpa_onnx

    extractor = sherpa_onnx.SpeakerEmbeddingExtractor(
        sherpa_onnx.SpeakerEmbeddingExtractorConfig(model, 1)
    )

    def run(file):
        stream = extractor.create_stream()
        stream.accept_waveform(16_000, soundfile.read(file, dtype="float32")[0])
        stream.input_finished()
        return extractor.compute(stream)

    return timed(run, files)


def timed(run, files):
    run(files[0])
    began = time.process_time()
    for file in files:
        run(file)
    return time.process_time() - began


def em(path):
    """Seconds for an iteration, as the difference between three and one; and peak MB."""
    from sklearn.mixture import GaussianMixture

    frames, seconds = np.load(path), []
    warnings.simplefilter("ignore")
    for iterations in (1, 3):
        began = time.perf_counter()
        GaussianMixture(
            COMPONENTS,
            covariance_type="diag",
            max_iter=iterations,
            tol=0,
            reg_covar=1e-2,
            init_params="random_from_data",
            random_state=0,
        ).fit(frames)
        seconds.append(time.perf_counter() - began)
    return (seconds[1] - seconds[0]) / 2, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1000


if __name__ == "__main__":
    print(json.dumps({"classic": classic, "sherpa": sherpa, "em": em}[sys.argv[1]](*sys.argv[2:])))
