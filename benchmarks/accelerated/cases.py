"""The work, written once for any side. It imports neither Tensorwire nor any peer.

A case returns what to time, which waits for the device, and how to get an array from its result.
"""

import json
import math
import sys
import time

import numpy as np

from benchmarks.harness import samples

SIZES = {
    "large": {"side": 8192, "mib": 256, "batch": 8, "length": 512, "tokens": 64}
    | {"layers": 12, "width": 768, "heads": 12, "words": 32768},
    "small": {"side": 512, "mib": 8, "batch": 2, "length": 64, "tokens": 16}
    | {"layers": 2, "width": 128, "heads": 4, "words": 512},
}
RATE = 0.1
#: A turn repeats the work for about this many seconds.
TURN = 0.1


def normal(*shape, seed=0):
    return np.random.default_rng([seed, *shape]).standard_normal(shape, np.float32)


def product(dtype):
    def case(side, sizes):
        a, b = (side.put(normal(sizes["side"], sizes["side"], seed=i), dtype) for i in (0, 1))
        multiply = side.compile(lambda a, b: a @ b)
        return lambda: side.wait(multiply(a, b)), side.get

    return case


def chain(side, sizes):
    x, y = (side.put(normal(sizes["mib"] << 18, seed=i)) for i in (0, 1))
    xp = side.xp
    compute = side.compile(lambda x, y: xp.tanh(x * y + 0.5) * xp.exp(-x * x) + xp.sqrt(y * y + 1))
    return lambda: side.wait(compute(x, y)), side.get


def transformer(side, sizes):
    width = sizes["width"]
    shapes = {"words": (sizes["words"], width), "places": (sizes["length"], width)}
    for i in range(sizes["layers"]):
        shapes |= {f"{name}{i}": (width, width) for name in ("q", "k", "v", "o")}
        shapes |= {f"up{i}": (width, 4 * width), f"down{i}": (4 * width, width)}
    return {
        name: side.put(normal(*shape, seed=i) / np.float32(math.sqrt(width)))
        for i, (name, shape) in enumerate(shapes.items())
    }


def logits(side, sizes, weights, x, attend):
    """`attend` takes a layer's number, and its q, k and v as (batch, length, heads, width)."""
    for i in range(sizes["layers"]):
        h = side.rms_norm(x)
        heads = [(h @ weights[f"{n}{i}"]).reshape(*x.shape[:2], sizes["heads"], -1) for n in "qkv"]
        x = x + attend(i, *heads).reshape(x.shape) @ weights[f"o{i}"]
        x = x + side.silu(side.rms_norm(x) @ weights[f"up{i}"]) @ weights[f"down{i}"]
    return side.rms_norm(x) @ weights["words"].T


def training(side, sizes):
    text = np.random.default_rng(0).integers(
        sizes["words"], size=(2, sizes["batch"], sizes["length"])
    )
    tokens, targets = side.put(text[0]), side.put(text[1].ravel())

    def loss(weights, tokens, targets):
        x = weights["words"][tokens] + weights["places"]
        scores = logits(side, sizes, weights, x, lambda _, q, k, v: side.attention(q, k, v))
        return side.cross_entropy(scores.reshape(-1, sizes["words"]), targets)

    step = side.trainer(loss, transformer(side, sizes), RATE)
    # What is checked is the first step's change of the loss.
    return (
        lambda: side.wait(step(tokens, targets)),
        lambda first: side.get(first) - side.get(step(tokens, targets)),
    )


def decoding(side, sizes):
    shape = (1, sizes["length"], sizes["heads"], sizes["width"] // sizes["heads"])
    places = side.put(np.arange(sizes["length"]))

    def next_token(weights, cache, token, place):
        def attend(i, q, k, v):
            k, v = side.store(cache, 2 * i, place, k), side.store(cache, 2 * i + 1, place, v)
            return side.attention(q, k, v, (places <= place).reshape(1, 1, 1, -1))

        x = weights["words"][token] + weights["places"][place]
        return logits(side, sizes, weights, x, attend).argmax(-1)

    cache = [side.put(np.zeros(shape, np.float32)) for _ in range(2 * sizes["layers"])]
    step = side.decoder(next_token, transformer(side, sizes), cache)
    first = side.put(np.array([[1]]))

    def run():
        token, text = first, []
        for place in range(sizes["tokens"]):
            token = step(token, place)
            text.append(token.item())
        return text

    return run, np.array


def upload(side, sizes):
    x = normal(sizes["mib"] << 18)
    return lambda: side.wait(side.put(x)), side.get


def download(side, sizes):
    # JAX keeps what it has downloaded, so every side downloads a new array.
    x, renew = side.put(normal(sizes["mib"] << 18)), side.compile(lambda x: x + 1)
    return lambda: side.get(renew(x)), np.asarray


def call(side, sizes):
    x, compute = side.put(normal(16)), side.compile(lambda x: x * x + x)
    return lambda: side.wait(compute(x)), side.get


#: What each case is, how far a result may be from JAX's as a fraction of its norm, and the case.
CASES = {
    "product": ("A product of {side} x {side}, float32", 1e-5, product("float32")),
    "product-bf16": ("The same in bfloat16", 1e-2, product("bfloat16")),
    "chain": ("11 elementwise ops on {mib} MiB", 1e-5, chain),
    "training": ("A step of SGD, {layers} layers of {width}, {batch} x {length}", 1e-2, training),
    "decoding": ("{tokens} tokens from that model, one by one", 0, decoding),
    "upload": ("Uploading {mib} MiB", 0, upload),
    "download": ("An addition, and downloading its {mib} MiB", 0, download),
    "call": ("A call on 16 elements", 1e-6, call),
}


def request():
    return json.loads(sys.argv[1])


def measure(side):
    """Returns the times of each case that was asked for, and a sample of its first result."""
    asked, found = request(), {"about": side.about}
    for name in asked["cases"]:
        run, to_array = CASES[name][2](side, asked["sizes"])
        first = np.ravel(to_array(run()))
        sample = first[:: first.size // 1009 + 1].astype(float).tolist()
        start = time.perf_counter()
        run()
        calls = math.ceil(TURN / (time.perf_counter() - start))
        found[name] = {"sample": sample, "times": samples(run, turns=asked["turns"], calls=calls)}
    return found
