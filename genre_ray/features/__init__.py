"""Waveform in, frames out; and the feature-set format."""
