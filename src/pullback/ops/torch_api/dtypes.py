"""PyTorch's short names for dtypes. They stand apart since two of them hide built-in names."""

import numpy as np

float, half = np.float32, np.float16
int, long = np.int32, np.int64
