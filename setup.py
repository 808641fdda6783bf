"""Lists the packages, which pyproject.toml cannot both find and move. The rest is there."""

from setuptools import find_namespace_packages, setup

FOLDERS = {
    "hwgen": "hwgen",
    "hwgen.boards": "boards",
    "hwgen.rtl_templates": "rtl_templates",
    "hwgen.sim": "sim",
}

setup(
    package_dir=FOLDERS,
    packages=[
        *FOLDERS,
        *(
            f"{package}.{inner}"
            for package, folder in FOLDERS.items()
            for inner in find_namespace_packages(folder, exclude=["*__pycache__"])
        ),
    ],
)
