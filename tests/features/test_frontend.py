import kaldi_native_fbank as knf
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from rtverify.audio.steps import STEP, whole_steps
from rtverify.features.cmn import OnlineCmn
from rtverify.features.filterbank import cosine_transform, power_spectra
from rtverify.features.frontend import MEL, NETWORK_MEL, Deltas, Frames, FrontEnd
from tests.speech import RATE, clip, hiss

SAMPLES = clip("member")[: 40 * STEP] + hiss(4)


def kaldi(kind, options, bank):
    options.frame_opts.dither = 0
    options.mel_opts.num_bins, options.mel_opts.low_freq, options.mel_opts.high_freq = (
        bank.bands,
        bank.low_hz,
        bank.high_hz,
    )
    computer = kind(options)
    computer.accept_waveform(RATE, (SAMPLES * 32768).tolist())
    return np.array([computer.get_frame(i) for i in range(computer.num_frames_ready)])


def test_mfccs_are_kaldis():
    options = knf.MfccOptions()
    options.num_ceps, options.use_energy, options.cepstral_lifter = 20, False, 0
    ours = MEL(power_spectra(SAMPLES)) @ cosine_transform(MEL.bands, 20)
    np.testing.assert_allclose(ours, kaldi(knf.OnlineMfcc, options, MEL), atol=5e-3)


@pytest.mark.parametrize("window", ["povey", "hamming"])
def test_the_neural_filterbank_is_kaldis(window):
    options = knf.FbankOptions()
    options.frame_opts.window_type = window
    theirs = kaldi(knf.OnlineFbank, options, NETWORK_MEL)
    np.testing.assert_allclose(NETWORK_MEL(power_spectra(SAMPLES, window)), theirs, atol=1e-2)


def test_a_delta_is_the_slope():
    ramp = np.outer(np.arange(12), [1.0, -2.0]).astype(np.float32)
    np.testing.assert_allclose(Deltas()(ramp)[-1], [9, -18, 1, -2], rtol=1e-6)


def test_the_running_mean_removes_the_level_at_once_and_the_rest_slowly():
    normalised = OnlineCmn(np.zeros(2), 100)(np.full((100, 4), 8.0))
    np.testing.assert_allclose(normalised[-1], [0, 4, 8, 8], atol=1e-5)


@given(cuts=st.lists(st.integers(1, 39), unique=True))
def test_frames_are_causal_and_the_same_in_any_steps(shared_site, cuts):
    features = shared_site.model.features
    front = FrontEnd(features)
    streamed = Frames.join(
        [front.feed(part) for part in np.split(SAMPLES, STEP * np.sort(cuts).astype(int))]
    )
    for ours, whole in zip(streamed, features.of(SAMPLES), strict=True):
        np.testing.assert_array_equal(ours, whole)


@pytest.mark.parametrize("gain", [0.003, 1.9])
def test_the_level_hardly_changes_what_is_speech(shared_site, gain):
    usual, other = (shared_site.model.features.of(SAMPLES * g).speech for g in (1, gain))
    assert usual.mean() > 0.6
    assert (usual != other).mean() < 0.02


def test_padding_a_dc_offset_does_not_click():
    assert np.ptp(whole_steps(np.full(5, 0.3, np.float32))) == 0
