"""The record of a run, and its terminal and HTML views."""
