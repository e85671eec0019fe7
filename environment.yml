# Everything, with no compiler: conda-forge has pybullet where PyPI has no wheel of it.
# conda env create -f environment.yml && conda activate tfharness
name: tfharness
channels:
  - conda-forge
  - nodefaults
dependencies:
  - python=3.13
  - pybullet
  - pip
  - pip:
      - .
