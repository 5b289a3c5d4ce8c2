"""Reading models and tunings of format 1, which left many numbers to the code.

These are that code's numbers, and those of the checks that every site has since been given. They
must never change, or an upgrade would change who gets in.
"""

from typing import Any

ARRAY_NAMES = {"prior": "cmn_prior", "session_directions": "eigenchannels", "whitening": "wccn"}

_TERMS = ("bias", "duration", "score", "score_by_duration", "site_knowledge", "impostor_mean")
_CALIBRATION_NAMES = {"haste": "upper_slope", "patience": "lower_slope"}

_FULL_KNOWLEDGE = 0.8
"""Format 1's `site_knowledge` at a site of 13 voices. It is now part of the bias."""

# Format 1 took any other voice for an impostor's peer. What corrects that is in units that carry
# over to a calibration that was tuned or trained.
_CORRECTIONS: dict[str, dict[str, Any]] = {
    "gmm": {
        "peer_model": {"by_own": 0.27, "bias": 2.29, "by_contrast": -1.69, "by_digits": 0.15},
        "caution": {"bias": 0.2, "forecast": 1.5, "digits": -1.5},
        "peer_counts": [2.5, 5.0],
        "unseen_scores": [0.9, 1.6],
        "most_likenesses": [0.55, 0.7],
        "least_caution": 0.0,
        "drowned_caution": 6.0,
        "part_margin": -0.9,
    },
    "neural": {
        "peer_model": {"by_own": 0.1, "bias": 0.37, "by_contrast": -0.17, "by_digits": 0.22},
        "caution": {"bias": -0.8, "forecast": 1.65, "digits": -2.1},
        "peer_counts": [4.0, 6.5],
        "unseen_scores": [0.7, 1.3],
        "most_likenesses": [1.0, 2.0],
        "least_caution": 1.0,
        "drowned_caution": 0.0,
        "part_margin": -1.65,  # not fitted: lax enough for a member whom the release accepted
    },
    "uncalibrated": {
        "peer_model": {"by_own": 0.3, "bias": 0.0, "by_contrast": 0.0, "by_digits": 0.0},
        "caution": {"bias": 0.0, "forecast": 1.0, "digits": 0.0},
        "peer_counts": [2.5, 5.0],
        "unseen_scores": [0.9, 1.6],
        "most_likenesses": [1.0, 2.0],
        "least_caution": 0.0,
        "drowned_caution": 0.0,
        "part_margin": -0.7,
    },
}


def upgrade_calibration(old: dict[str, Any], engine: str) -> dict[str, Any]:
    kind = "uncalibrated" if old["least_others"] else "neural" if engine == "neural" else "gmm"
    corrections = _CORRECTIONS[kind]
    weights = dict(zip(_TERMS, old["weights"], strict=True))
    weights["bias"] += _FULL_KNOWLEDGE * weights.pop("site_knowledge")
    if kind == "gmm":
        weights["impostor_mean"] = -1.1 * weights["score"]
    return {
        **{_CALIBRATION_NAMES.get(key, key): value for key, value in old.items()},
        "weights": {**weights, "frame_llr": 0.0},
        **corrections,
        "peer_model": {**corrections["peer_model"], "least_likeness": 0.1, "forecast_voices": 1.0},
        "drowned_likeness": 0.33,
        "uppers": old["uppers"][-1],
        "trust_voices": 3.0,
        "usual_seconds": 3.0,
        "settled_seconds": 4.0,
        "enough_seconds": 6.0,
        "late_slope_share": 0.6,
        "least_gap": 3.0,
        "least_rise": 0.0,
        "lone_part_margin": 0.45,
        "part_voices": 5.0,
        "answers": None,
    }


def upgrade_header(old: dict[str, Any]) -> dict[str, Any]:
    neural = old["engine"] == "neural"
    looks = [50, 75, 100, 130, 165, 205, 255, 320, 400, 500]
    return {
        **old,
        "calibration": upgrade_calibration(old["calibration"], old["engine"]),
        "front_end": {
            "cepstra": old["cepstra"],
            "telephone": False,
            "filterbank_window": "povey" if neural else None,
            "vad_aggressiveness": 1,
            "gain_power": 1.5,
            "least_gain": 0.05,
        },
        "parameters": {
            "speech": {
                "onset_frames": 20,
                "blip_pause_frames": 120,
                "word_frames": 70,
                "least_odds": 1.5,
                "least_variety": 1.8,
                "least_treble_db": -24.0,
                "least_treble_deviation_db": 1.3,
                "first_treble_db": -30.0,
                "hiss_treble_db": -12.0,
            },
            "foreground": {
                "near_db": 18.0,
                "talk_near_db": 35.0,
                "far_voice_frames": 50,
                "hangover_frames": 12,
                "decay_db": 0.2,
                "louder_db": 12.0,
                "memory_decay_db": 0.05,
                "faint_db": -30.0,
            },
            "engine": {
                "looks": [80, 120, 170, 240, 330, 450] if neural else looks,
                "cmn_prior_frames": 100.0,
                "relevance": {"vq": 24.0, "gaussian": 1000.0}.get(old["engine"], 4.0),
                "beam": 6.0,
                "top_c": 5,
                "nap_power": 0.1,
                "spread_emphasis": 3.0,
                "anti_share": 0.6 if neural else 0.8,
                "anti_voices": 2.0,
                "parts": 3,
                "part_share": 0.4,
                "part_word_share": 0.67,
                "gallery_voices": 40,
            },
            "enrolment": {
                "noisy_copies": 1 if neural else 2,
                "digit_copies": 2,
                "noisy_snr_db": [8.0, 18.0],
                "line_hz": [300.0, 3400.0],
                "repeat_correlation": 0.72,
                "segment_frames": 300,
                "least_segments": 3,
                "most_segments": 60,
                "most_takes": 6,
                "most_embeddings": 8,
                "growth": 0.4,
            },
            "prompt": {
                "cepstra": 15,
                "floor_db": 24.0,
                "shrinkage": 0.3,
                "take_floor_db": 1000.0,
                "state_share": 1.0,
                "hub_share": 0.0,
                "filler_cost": 0.5,
                "silence_cost": 0.1,
                "pace_cost": 0.025,
                "channel_frames": 70.0,
                "other_margin": 3.5,
                "fewer_margin": -1.5,
                "more_margin": 14.0,
                "lead_in_margin": 12.0,
                "pooled_shortfall": 0.0,
                "second_other_margin": 0.25,
                "worst_fit": 0.34,
                "band_frames": 80,
                "aside_frames": 110,
                "aside_share": 0.3,
                "attempt_fit": 0.04,
                "pause_frames": 15,
                "settled_pause_frames": 90,
            },
        },
    }
