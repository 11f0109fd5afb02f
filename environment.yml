# From the checkout: micromamba create -f environment.yml (or conda env create -f environment.yml).
name: rainlytics-nb
channels:
  - conda-forge
  - nodefaults
dependencies:
  - python>=3.15
  - pip
  # The libraries come through pip, because conda-forge can be a major version behind.
  - pip:
      - --editable .
