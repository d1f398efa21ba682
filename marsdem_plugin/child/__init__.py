"""Running the backend apart from QGIS, and installing what it needs.

``process``, ``packages``, ``pip_failures`` and ``installer`` import nothing of QGIS, so that they can be tested on any
Python, Windows's included.
"""
