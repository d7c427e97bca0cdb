"""A file in, upright RGB frames and times out."""
