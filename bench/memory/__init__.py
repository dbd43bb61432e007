"""Hit ratio, density and scale of the store."""
