"""TF 1's names and behaviour, on TF 2. `module.install` does it all."""
