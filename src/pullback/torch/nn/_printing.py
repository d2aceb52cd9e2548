"""What `print(layer)` shows in PyTorch, where that is not what Pullback's layer shows."""

from typing import Any

# "=name" is shown as a bare value, and "name?value" only where it is not that value.
_NORM = "=num_features eps momentum affine bias track_running_stats"
_LOOKUP = "max_norm?None norm_type?2 scale_grad_by_freq?False"
_SETTINGS = {
    "_ConvNd": "=in_channels =out_channels kernel_size stride padding?0 dilation?1 "
    "output_padding?0 groups?1 bias?True padding_mode?zeros",
    "_NormBase": _NORM,
    "LayerNorm": "=normalized_shape eps elementwise_affine bias",
    "RMSNorm": "=normalized_shape eps elementwise_affine",
    "GroupNorm": "=num_groups =num_channels eps affine bias",
    "LocalResponseNorm": "=size alpha beta k",
    "Embedding": f"=num_embeddings =embedding_dim padding_idx?None {_LOOKUP} sparse?False",
    "EmbeddingBag": f"=num_embeddings =embedding_dim {_LOOKUP} mode padding_idx?None",
    "RNNBase": "=input_size =hidden_size proj_size?0 num_layers?1 bias?True batch_first?False "
    "dropout?0 bidirectional?False",
    "RNNCellBase": "=input_size =hidden_size bias?True",
    "RNNCell": "=input_size =hidden_size bias?True nonlinearity?tanh",
    "_MaxPool": "kernel_size stride padding dilation ceil_mode",
    "_AvgPool": "kernel_size stride padding",
    "_LPPool": "norm_type kernel_size stride ceil_mode",
    "_Dropout": "p inplace",
    "Upsample": "size?None scale_factor?None mode",
    **dict.fromkeys(("Softmax", "Softmin", "LogSoftmax"), "dim"),
    **dict.fromkeys(("Hardshrink", "Softshrink"), "=lambd"),
    **dict.fromkeys(("_Pad", "ZeroPad1d", "ZeroPad2d", "ZeroPad3d"), "=padding"),
    "_ConstantPad": "padding value",
    **dict.fromkeys((
        "_Loss", "_FractionalMaxPool", "CosineSimilarity", "Hardsigmoid", "Hardswish",
        "MultiheadAttention", "PairwiseDistance",
    ), ""),
}  # fmt: skip


def _shown(layer: Any, setting: str) -> str | None:
    name, _, usual = setting.removeprefix("=").partition("?")
    value = getattr(layer, name)
    if name == "bias":
        value = value is not None and value is not False
    elif name == "scale_factor" and value is not None:
        value = tuple(map(float, value)) if isinstance(value, tuple) else float(value)
    if usual and all(
        str(x).removesuffix(".0") == usual for x in (value if type(value) is tuple else [value])
    ):
        return None
    text = repr(value) if name == "mode" else str(value)
    return text if setting.startswith("=") else f"{name}={text}"


def settings_of(layer: Any) -> str | None:
    """The text between a layer's brackets, or None if that is as in Pullback."""
    for kind in type(layer).__mro__:
        if kind.__module__.startswith("pullback.") and kind.__name__ in _SETTINGS:
            shown = (_shown(layer, setting) for setting in _SETTINGS[kind.__name__].split())
            return ", ".join(filter(None, shown))
    return None
