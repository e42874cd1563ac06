"""Fine-tunes a pretrained ResNet-18 on a mesh. Stop it at any time, and run it again to resume.

It learns a folder of images that has a subfolder for each class, or else shapes that it draws.
It needs `timm`, which downloads the model from Hugging Face.
"""

import argparse
import math
from pathlib import Path

import numpy as np
import timm
import torch
from PIL import Image, ImageDraw, ImageOps

import tensorwire as tw

MODEL = "hf-hub:timm/resnet18.a1_in1k"
RATE, WARM_UP = 1e-3, 5
#: One image in so many is held out.
HELD_OUT = 5


class Shapes:
    """Shapes of any colour, size, place and angle."""

    classes = ("circle", "triangle", "square", "star")

    def __init__(self):
        self.labels = np.arange(1000) % len(self.classes)

    def image(self, i, size):
        rng = np.random.default_rng(i)
        radii = [[1] * 40, [1] * 3, [1] * 4, [1, 0.4] * 5][self.labels[i]]
        turns = rng.random() + np.arange(len(radii)) / len(radii)
        corners = rng.uniform(0.25, 0.4) * np.exp(2j * np.pi * turns) * radii
        corners = size * (corners + complex(*rng.uniform(0.4, 0.6, 2)))
        dark, light = rng.integers(0, 100, 3), rng.integers(156, 256, 3)
        paper, ink = (tuple(colour.tolist()) for colour in rng.permutation([dark, light]))
        image = Image.new("RGB", (size, size), paper)
        ImageDraw.Draw(image).polygon([(z.real, z.imag) for z in corners], ink)
        return image


class Folder:
    """Images, which are read as they are needed."""

    def __init__(self, root):
        endings = {e for e, kind in Image.registered_extensions().items() if kind in Image.OPEN}
        found = Path(root).glob("[!.]*/[!.]*")
        self.paths = sorted(path for path in found if path.suffix.lower() in endings)
        names = [path.parent.name for path in self.paths]
        self.classes, self.labels = np.unique(names, return_inverse=True)
        if len(self.classes) < 2 or len(self.paths) < HELD_OUT:
            raise SystemExit(f"{root} needs two or more subfolders, and {HELD_OUT} images in them")

    def image(self, i, size):
        with Image.open(self.paths[i]) as image:
            return ImageOps.fit(ImageOps.exif_transpose(image).convert("RGB"), (size, size))


class Run:
    """A model, its optimizer, and how far they have come."""

    def __init__(self, mesh, data, size=96, batch=16):
        self.mesh, self.data, self.size, self.batch = mesh, data, size, batch
        rows = np.arange(len(data.labels))
        self.held_out, self.rows = rows[rows % HELD_OUT == 0], rows[rows % HELD_OUT != 0]

        torch.manual_seed(0)  # for the new last layer
        self.module = timm.create_model(MODEL, pretrained=True, num_classes=len(data.classes))
        self.model = tw.from_torch(self.module, device=mesh)
        self.optimizer = tw.optim.AdamW(self.model.parameters, RATE)
        self.state = {
            "model": {**self.model.parameters, **self.model.buffers},
            "optimizer": self.optimizer.state,
            "step": 0,
        }

    def load(self, rows):
        """Returns images and their labels, with a share on each worker."""
        config = self.module.pretrained_cfg
        pixels = np.stack([self.data.image(i, self.size) for i in rows]) / 255
        pixels = ((pixels - config["mean"]) / config["std"]).transpose(0, 3, 1, 2)
        return (
            tw.shard(pixels.astype("float32"), ("workers", None, None, None), mesh=self.mesh),
            tw.shard(self.data.labels[rows], ("workers",), mesh=self.mesh),
        )

    def batch_of(self, step):
        return self.load(np.random.default_rng(step).permutation(self.rows)[: self.batch])

    @tw.function
    def step(self, images, labels):
        def loss(_):
            return tw.nn.cross_entropy(self.model(images), labels)

        value, gradients = tw.value_and_grad(loss)(self.model.parameters)
        self.optimizer.step(gradients)
        return value

    def train(self, steps, checkpoint=None, every=10):
        """Yields each step's number and loss, from where the checkpoint left off."""
        if checkpoint and checkpoint.exists():
            tw.load(checkpoint, into=self.state)
        self.module.train()
        for i in range(self.state["step"], steps):
            # The batch and the rate follow from the step's number, so nothing else needs saving.
            decay = (1 + math.cos(math.pi * i / steps)) / 2
            self.optimizer.lr = RATE * min((i + 1) / WARM_UP, decay)
            loss = self.step(*self.batch_of(i))
            done = self.state["step"] = i + 1
            if checkpoint and (done % every == 0 or done == steps):
                tw.save(checkpoint, self.state)
            yield done, float(loss)

    def accuracy(self):
        self.module.eval()
        right = 0
        for start in range(0, len(self.held_out), self.batch):
            images, labels = self.load(self.held_out[start : start + self.batch])
            right += int(tw.sum(self.model(images).argmax(axis=1) == labels))
        return right / len(self.held_out)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--images", type=Path, help="a folder with a subfolder for each class")
    parser.add_argument("--checkpoint", type=Path, help="a file to resume from and to save to")
    parser.add_argument("--every", type=int, default=10, help="the steps between checkpoints")
    parser.add_argument("--workers", type=int, default=2)
    parser.add_argument("--steps", type=int, default=60)
    parser.add_argument("--batch", type=int, default=16, help="images in a step, on all workers")
    parser.add_argument("--size", type=int, default=96, help="an image's side; 224 suits photos")
    options = parser.parse_args()
    data = Folder(options.images) if options.images else Shapes()
    with tw.LocalCluster(options.workers) as cluster:
        run = Run(cluster.mesh, data, options.size, options.batch)
        for step, loss in run.train(options.steps, options.checkpoint, options.every):
            print(f"step {step}: loss {loss:.4f}", flush=True)
        print(f"held-out accuracy {run.accuracy():.1%}")


if __name__ == "__main__":
    main()
