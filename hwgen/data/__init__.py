"""Data sets for calibration and evaluation."""

from hwgen.data.dataset import Dataset, sample_shape
from hwgen.data.loading import DataSource, load_dataset

__all__ = ["DataSource", "Dataset", "load_dataset", "sample_shape"]
