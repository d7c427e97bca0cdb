"""Annotation formats, metrics and fitting."""
