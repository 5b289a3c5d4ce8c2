"""From 16 kHz samples to frames: filterbanks, speech detection, MFCCs and augmentation."""
