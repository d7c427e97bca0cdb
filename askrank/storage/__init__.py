"""What is kept in askrank's home: the cache, and fitted weights."""
