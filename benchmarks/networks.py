"""The models of Pullback and PyTorch, which share their text. `nn` is either library's."""

from itertools import pairwise


def dense(nn, widths, activation):
    layers = [layer for n, m in pairwise(widths) for layer in (nn.Linear(n, m), activation())]
    return layers[:-1]


def classifier(nn, problem):
    layers, channels = [], problem.inputs[0].shape[1]
    for conv in problem.options["convs"]:
        layers += [nn.Conv2d(channels, conv.channels, conv.kernel, conv.stride, conv.padding)]
        layers += [nn.ReLU(), nn.MaxPool2d(2)] if conv.pool else [nn.ReLU()]
        channels = conv.channels
    layers += [nn.Flatten()] if layers else []
    model = nn.Sequential(*layers, *dense(nn, problem.options["widths"], nn.ReLU))
    return model.double() if problem.inputs[0].dtype == "float64" else model


def gpt(nn, length, width, heads, blocks, tokens):
    F = nn.functional

    class Block(nn.Module):
        def __init__(self):
            super().__init__()
            self.attention_norm = nn.LayerNorm(width)
            self.qkv = nn.Linear(width, 3 * width)
            self.projection = nn.Linear(width, width)
            self.mlp = nn.Sequential(
                nn.LayerNorm(width),
                nn.Linear(width, 4 * width),
                nn.GELU(approximate="tanh"),
                nn.Linear(4 * width, width),
            )

        def forward(self, x):
            qkv = self.qkv(self.attention_norm(x)).reshape(-1, length, 3, heads, width // heads)
            q, k, v = qkv.permute(2, 0, 3, 1, 4)
            mixed = F.scaled_dot_product_attention(q, k, v, is_causal=True)
            x = x + self.projection(mixed.swapaxes(1, 2).reshape(x.shape))
            return x + self.mlp(x)

    class GPT(nn.Module):
        def __init__(self):
            super().__init__()
            self.tokens = nn.Embedding(tokens, width)
            self.positions = nn.Embedding(length, width)
            self.blocks = nn.Sequential(*[Block() for _ in range(blocks)])
            self.norm = nn.LayerNorm(width)

        def forward(self, text):
            x = self.blocks(self.tokens(text) + self.positions.weight)
            return F.linear(self.norm(x), self.tokens.weight)

        def loss(self, text, following):
            return F.cross_entropy(self(text).reshape(-1, tokens), following.reshape(-1))

    return GPT()
