"""The scattering transform, and its extractor."""
