"""Autoencoders and classifiers: how each is fitted, saved and applied."""
