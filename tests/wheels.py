"""Small wheels, for installing with no network."""

import zipfile


def write_wheel(folder, name, version="1.0", requires=(), files=None):
    """``files`` gives each member's text by its path. By default the wheel holds an empty package."""
    information = f"{name}-{version}.dist-info"
    metadata = ["Metadata-Version: 2.1", f"Name: {name}", f"Version: {version}"]
    metadata += [f"Requires-Dist: {requirement}" for requirement in requires]
    with zipfile.ZipFile(folder / f"{name}-{version}-py3-none-any.whl", "w") as wheel:
        for path, text in (files or {f"{name}/__init__.py": ""}).items():
            wheel.writestr(path, text)
        wheel.writestr(f"{information}/METADATA", "\n".join(metadata))
        wheel.writestr(f"{information}/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n")
