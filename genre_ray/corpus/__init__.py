"""Catalogues of tracks, and audio decoding."""

SAMPLE_RATE = 22_050
