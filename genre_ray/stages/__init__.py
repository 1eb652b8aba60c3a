"""The stages of a job. The only code that imports Ray."""
