name: marsdem
channels:
  - conda-forge
  - nodefaults
dependencies:
  - python=3.11
  - qgis=3.44
  - gdal
  - numpy
  - pip
  - libopenblas  # QGIS links it directly, and PyTorch would swap it for MKL.
