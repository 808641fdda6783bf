"""Data sets for calibration and evaluation. docs/data.md describes the formats."""

from hwgen.data import cifar, idx, image_folder, numpy_files, table  # noqa: F401 (they register)
from hwgen.data.dataset import Dataset, sample_shape
from hwgen.data.loading import DataSource, load_dataset
from hwgen.data.request import DATASETS, Request

__all__ = ["DATASETS", "DataSource", "Dataset", "Request", "load_dataset", "sample_shape"]
