"""What nodes call: the protocols, one file per back end, and the cache of model outputs."""
