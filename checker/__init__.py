"""A differential checker: hotcache against SELECT, under generated schemas and traffic."""
