"""The nodes of the `mmi` recipe. docs/mmi.md says which parts follow the MMI-TVR supplement."""
