"""The names of the signals that all recipes share. docs/recipes.md explains each."""

DENSE = "dense"
FIRST_STAGE = "first_stage"
LIKENESS = "likeness"
WHOLE = "whole"
PHRASES = "phrases"
WEAKEST = "weakest"
BIAS = "bias"
