"""The one reader under every importer. It builds data, and never runs code from a file."""
