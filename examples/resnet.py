"""ResNet-50 in Pullback's layers, with published weights: say what is in a picture.

pip install huggingface_hub pillow
python examples/resnet.py photo.jpg
"""

import argparse
import json
from pathlib import Path

import numpy as np
from huggingface_hub import hf_hub_download
from PIL import Image, ImageOps

import pullback as pb
from pullback import nn
from pullback.nn import functional as F

MODEL = "microsoft/resnet-50"
SIZE, CROP_SHARE = 224, 0.875
MEAN, STD = np.float32([0.485, 0.456, 0.406]), np.float32([0.229, 0.224, 0.225])


def conv(inputs, outputs, size, stride=1, activate=True):
    return nn.Sequential(
        {
            "convolution": nn.Conv2d(inputs, outputs, size, stride, size // 2, bias=False),
            "normalization": nn.BatchNorm2d(outputs),
            "activation": nn.ReLU() if activate else nn.Identity(),
        }
    )


class Bottleneck(nn.Module):
    def __init__(self, inputs, outputs, stride):
        super().__init__()
        unchanged, narrow = inputs == outputs and stride == 1, outputs // 4
        self.shortcut = nn.Identity() if unchanged else conv(inputs, outputs, 1, stride, False)
        self.layer = nn.Sequential(
            conv(inputs, narrow, 1),
            conv(narrow, narrow, 3, stride),
            conv(narrow, outputs, 1, activate=False),
        )

    def forward(self, x):
        return F.relu(self.layer(x) + self.shortcut(x))


class ResNet(nn.Module):
    """From images (batch, 3, height, width) to one logit for each of `labels`."""

    def __init__(self, config):
        super().__init__()
        self.labels = [config["id2label"][str(i)] for i in range(len(config["id2label"]))]
        width = config["embedding_size"]
        self.stem, self.stages = conv(3, width, 7, 2), nn.Sequential()
        for i, (outputs, depth) in enumerate(zip(config["hidden_sizes"], config["depths"])):
            rest = [Bottleneck(outputs, outputs, 1) for _ in range(depth - 1)]
            self.stages.append(nn.Sequential(Bottleneck(width, outputs, 2 if i else 1), *rest))
            width = outputs
        self.classifier = nn.Sequential(nn.Flatten(), nn.Linear(width, len(self.labels)))

    def forward(self, images):
        x = self.stages(F.max_pool2d(self.stem(images), 3, 2, 1))
        return self.classifier(F.adaptive_avg_pool2d(x, 1))


def our_name(name):
    name = name.replace("resnet.embedder.embedder.", "stem.").replace(".layers.", ".")
    return name.removeprefix("resnet.encoder.")


def load():
    model = ResNet(json.loads(Path(hf_hub_download(MODEL, "config.json")).read_bytes()))
    state = pb.load(hf_hub_download(MODEL, "model.safetensors"))
    model.load_state_dict({our_name(name): value for name, value in state.items()})
    return model.eval()


def preprocess(image):
    """The middle of a picture, scaled as in training, in a batch of one."""
    image = ImageOps.exif_transpose(image).convert("RGB")
    short = int(SIZE / CROP_SHARE)
    width, height = (short * side // min(image.size) for side in image.size)
    pixels = np.asarray(image.resize((width, height), Image.Resampling.BICUBIC), np.float32)
    top, left = (height - SIZE) // 2, (width - SIZE) // 2
    middle = pixels[top : top + SIZE, left : left + SIZE] / 255
    return ((middle - MEAN) / STD).transpose(2, 0, 1)[None]


@pb.no_grad()
def classify(model, pixels, count=5):
    """The likeliest labels, with their probabilities."""
    probabilities = F.softmax(model(pixels)[0], -1).numpy()
    return [(model.labels[i], probabilities[i]) for i in np.argsort(-probabilities)[:count]]


def main():
    parser = argparse.ArgumentParser(description="Classify a picture with ResNet-50.")
    parser.add_argument("image", type=Path)
    args = parser.parse_args()
    try:
        with Image.open(args.image) as image:
            pixels = preprocess(image)
    except OSError as error:
        parser.error(f"cannot read {args.image}: {error}")
    for label, probability in classify(load(), pixels):
        print(f"{probability:6.1%}  {label}")


if __name__ == "__main__":
    main()
