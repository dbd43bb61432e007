"""Measures lines: the same work done by hotcache and by its peers."""
