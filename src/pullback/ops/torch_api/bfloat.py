"""`pb.bfloat16`. It stands apart so that `ml_dtypes` loads only for those who name it."""

from ml_dtypes import bfloat16

__all__ = ["bfloat16"]
