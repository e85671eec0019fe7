"""Policies that came from another library, as `import_policy` makes them."""
