"""A program on the real TensorFlow of its day, for `run --tf`, `compare`, `pin` and `cache`.

`plan` reads from the program what it needs, `resolution` has uv choose the versions, and `cache`
builds and keeps the environment. `comparison` runs the program there and here.
"""
