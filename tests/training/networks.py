"""Small networks to train."""

import numpy as np
import torch
from torch import nn


class Residual(nn.Module):
    def __init__(self):
        super().__init__()
        torch.manual_seed(0)
        self.stem = nn.Conv2d(2, 4, 3, padding=1)
        self.norm = nn.BatchNorm2d(4)
        self.branch = nn.Conv2d(4, 4, 3, padding=1, groups=2, bias=False)
        self.scores = nn.Linear(4, 3)

    def forward(self, image):
        features = self.norm(self.stem(image)).relu()
        features = (features + self.branch(features)).relu()
        return self.scores(nn.functional.max_pool2d(features, 2).mean((2, 3)))


def labelled(count, *shape):
    """Noise whose mean tells its class, of three."""
    random = np.random.default_rng(0)
    labels = random.integers(3, size=count)
    noise = random.normal(size=(count, *shape)) / 2
    return {"x": (noise.T + labels - 1).T.astype(np.float32), "y": labels}
