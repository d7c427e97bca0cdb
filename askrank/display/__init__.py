"""Rankings as people read them."""
