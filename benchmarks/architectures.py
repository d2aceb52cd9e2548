"""Networks of the kinds that people run, in one text for Pullback and PyTorch.

Each function takes either library as `xp`, and gives a module. One that is trained has a `loss`.
"""


def _conv(nn, inputs, outputs, size, stride=1, groups=1):
    conv = nn.Conv2d(inputs, outputs, size, stride, size // 2, groups=groups, bias=False)
    return [conv, nn.BatchNorm2d(outputs)]


def _residual(nn, layers, shortcut=()):
    class Residual(nn.Module):
        def __init__(self):
            super().__init__()
            self.layers, self.shortcut = nn.Sequential(*layers), nn.Sequential(*shortcut)

        def forward(self, x):
            return self.layers(x) + self.shortcut(x)

    return Residual()


def _image_classifier(nn, layers, channels, classes):
    class Classifier(nn.Sequential):
        def loss(self, images, labels):
            return nn.functional.cross_entropy(self(images), labels)

    return Classifier(*layers, nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(channels, classes))


def resnet(xp, widths, classes):
    """Two basic blocks of each width."""
    nn, channels = xp.nn, widths[0]
    layers = [*_conv(nn, 3, channels, 7, 2), nn.ReLU(inplace=True), nn.MaxPool2d(3, 2, 1)]
    for width in sorted(2 * widths):
        stride = 1 if width == channels else 2
        first, second = _conv(nn, channels, width, 3, stride), _conv(nn, width, width, 3)
        shortcut = _conv(nn, channels, width, 1, stride) if stride > 1 else ()
        block = _residual(nn, [*first, nn.ReLU(inplace=True), *second], shortcut)
        layers += [block, nn.ReLU(inplace=True)]
        channels = width
    return _image_classifier(nn, layers, channels, classes)


def mobilenet(xp, blocks, classes):
    """An inverted residual block for each (expansion, channels, stride)."""
    nn, channels = xp.nn, 32
    layers = [*_conv(nn, 3, channels, 3, 2), nn.ReLU6(inplace=True)]
    for expansion, width, stride in blocks:
        wide = expansion * channels
        block = [*_conv(nn, channels, wide, 1), nn.ReLU6(inplace=True)] if expansion > 1 else []
        block += [*_conv(nn, wide, wide, 3, stride, groups=wide), nn.ReLU6(inplace=True)]
        block += _conv(nn, wide, width, 1)
        layers += [_residual(nn, block)] if (stride, width) == (1, channels) else block
        channels = width
    return _image_classifier(nn, layers, channels, classes)


def _split_heads(qkv, heads):
    """From (batch, length, 3 × width) to three of (batch, heads, length, width / heads)."""
    return qkv.reshape(*qkv.shape[:2], 3, heads, -1).permute(2, 0, 3, 1, 4)


def attention(xp, width, heads, causal=True):
    nn, F = xp.nn, xp.nn.functional

    class Attention(nn.Module):
        def __init__(self):
            super().__init__()
            self.qkv, self.projection = nn.Linear(width, 3 * width), nn.Linear(width, width)

        def forward(self, x):
            q, k, v = _split_heads(self.qkv(x), heads)
            mixed = F.scaled_dot_product_attention(q, k, v, is_causal=causal)
            return self.projection(mixed.swapaxes(1, 2).reshape(x.shape))

        def loss(self, x, targets):
            return F.mse_loss(self(x), targets)

    return Attention()


def _feed_forward(nn, width, approximate):
    return [nn.Linear(width, 4 * width), nn.GELU(approximate), nn.Linear(4 * width, width)]


def encoder(xp, tokens, positions, width, heads, blocks, classes):
    """BERT's post-norm blocks, without dropout, and a classifier on the mean of their outputs."""
    nn = xp.nn

    class Encoder(nn.Module):
        def __init__(self):
            super().__init__()
            self.tokens = nn.Embedding(tokens, width)
            self.positions = nn.Embedding(positions, width)
            layers = [nn.LayerNorm(width)]
            for _ in range(blocks):
                layers += [_residual(nn, [attention(xp, width, heads, False)]), nn.LayerNorm(width)]
                layers += [_residual(nn, _feed_forward(nn, width, "none")), nn.LayerNorm(width)]
            self.layers, self.head = nn.Sequential(*layers), nn.Linear(width, classes)

        def forward(self, text):
            x = self.tokens(text) + self.positions(xp.arange(text.shape[1]))
            return self.head(self.layers(x).mean(1))

        def loss(self, text, labels):
            return nn.functional.cross_entropy(self(text), labels)

    return Encoder()


def embedding(xp, rows, width, **options):
    class Table(xp.nn.Embedding):
        def loss(self, indices, targets):
            return xp.nn.functional.mse_loss(self(indices), targets)

    return Table(rows, width, **options)


def deep_lstm(xp, width, layers):
    class Recurrent(xp.nn.LSTM):
        def loss(self, xs, targets):
            return xp.nn.functional.mse_loss(self(xs)[0], targets)

    return Recurrent(width, width, layers)


def decoder(xp, tokens, positions, width, heads, blocks, batch, size):
    """GPT-2's blocks. From one token of each text, and its position, to the logits of the next."""
    nn, F = xp.nn, xp.nn.functional

    class Cache(nn.Module):
        """Stores a token's key and value, and attends to all those up to it."""

        def __init__(self):
            super().__init__()
            self.register_buffer("keys", xp.zeros((batch, heads, size, width // heads)).float())
            self.register_buffer("values", xp.zeros_like(self.keys))

        def forward(self, q, k, v, position):
            self.keys[:, :, position] = k[:, :, 0]
            self.values[:, :, position] = v[:, :, 0]
            filled = xp.arange(size) <= position
            return F.scaled_dot_product_attention(q, self.keys, self.values, filled[None])

    class Block(nn.Module):
        def __init__(self):
            super().__init__()
            self.qkv = nn.Sequential(nn.LayerNorm(width), nn.Linear(width, 3 * width))
            self.cache, self.projection = Cache(), nn.Linear(width, width)
            self.mlp = nn.Sequential(nn.LayerNorm(width), *_feed_forward(nn, width, "tanh"))

        def forward(self, x, position):
            mixed = self.cache(*_split_heads(self.qkv(x), heads), position)
            x = x + self.projection(mixed.reshape(x.shape))
            return x + self.mlp(x)

    class Decoder(nn.Module):
        def __init__(self):
            super().__init__()
            self.tokens = nn.Embedding(tokens, width)
            self.positions = nn.Embedding(positions, width)
            self.blocks = nn.ModuleList([Block() for _ in range(blocks)])
            self.norm = nn.LayerNorm(width)

        def forward(self, token, position):
            x = self.tokens(token) + self.positions.weight[position]
            for block in self.blocks:
                x = block(x, position)
            return F.linear(self.norm(x[:, 0]), self.tokens.weight)

    return Decoder()


def linear(xp, width):
    return xp.nn.Linear(width, width)
