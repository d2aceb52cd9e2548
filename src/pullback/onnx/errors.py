"""The error that an export raises."""

from pullback.core.errors import CaptureError


class ExportError(CaptureError):
    """The function does something that an ONNX model cannot repeat."""
