"""Reading models and tunings of format 1, which left many numbers to the code.

These are that code's numbers. They must never change, or an upgrade would change who gets in.
"""

from typing import Any

ARRAY_NAMES = {"prior": "cmn_prior", "session_directions": "eigenchannels", "whitening": "wccn"}

_TERMS = ("bias", "duration", "score", "score_by_duration", "site_knowledge", "impostor_mean")
_CALIBRATION_NAMES = {
    "haste": "upper_slope",
    "small_haste": "small_site_slope_share",
    "patience": "lower_slope",
}


def upgrade_calibration(old: dict[str, Any]) -> dict[str, Any]:
    return {
        **{_CALIBRATION_NAMES.get(key, key): value for key, value in old.items()},
        "weights": {**dict(zip(_TERMS, old["weights"], strict=True)), "frame_llr": 0.0},
        "trust_voices": 3.0,
        "usual_seconds": 3.0,
        "settled_seconds": 4.0,
        "enough_seconds": 6.0,
        "late_slope_share": 0.6,
        "least_gap": 3.0,
    }


def upgrade_header(old: dict[str, Any]) -> dict[str, Any]:
    neural = old["engine"] == "neural"
    looks = [50, 75, 100, 130, 165, 205, 255, 320, 400, 500]
    return {
        **old,
        "calibration": upgrade_calibration(old["calibration"]),
        "front_end": {
            "cepstra": old["cepstra"],
            "filterbank_window": "povey" if neural else None,
            "vad_aggressiveness": 1,
            "gain_power": 1.5,
            "least_gain": 0.05,
        },
        "parameters": {
            "speech": {
                "onset_frames": 20,
                "blip_pause_frames": 120,
                "least_odds": 1.5,
                "least_variety": 1.8,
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
                "gallery_voices": 40,
            },
            "enrolment": {
                "noisy_copies": 1 if neural else 2,
                "digit_copies": 2,
                "noisy_snr_db": [8.0, 18.0],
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
                "filler_cost": 0.5,
                "silence_cost": 0.1,
                "pace_cost": 0.025,
                "channel_frames": 70.0,
                "other_margin": 3.5,
                "fewer_margin": -1.5,
                "more_margin": 14.0,
                "worst_fit": 0.34,
                "pause_frames": 15,
                "settled_pause_frames": 90,
            },
        },
    }
