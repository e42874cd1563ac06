"""Our side of `benchmarks.gpu`."""

import json
import statistics
import tempfile

import tensorwire as tw
from benchmarks.accelerated import cases


class Side:
    xp = tw
    compile = staticmethod(tw.function)
    silu = staticmethod(tw.nn.silu)
    cross_entropy = staticmethod(tw.nn.cross_entropy)

    def __init__(self, cluster):
        self.device = cluster.accelerators[0]
        model = cluster.stats()[0]["accelerators"][0]["model"]
        self.about = f"Tensorwire {tw.__version__} on {model}"

    def put(self, array, dtype=None):
        x = tw.asarray(array, device=self.device)
        return x.astype(getattr(tw, dtype)) if dtype else x

    def get(self, x):
        return x.numpy()

    def wait(self, x):
        return x.wait()

    def rms_norm(self, x):
        return tw.nn.rms_norm(x, x.shape[-1], eps=1e-6)

    def attention(self, q, k, v, mask=None):
        heads = (x.transpose(0, 2, 1, 3) for x in (q, k, v))
        return tw.nn.attention(*heads, mask, causal=mask is None).transpose(0, 2, 1, 3)

    def store(self, cache, i, place, row):
        cache[i][:, place] = row[:, 0]
        return cache[i]

    def trainer(self, loss, weights, rate):
        variables = tw.tree.map(tw.Variable, weights)
        optimizer = tw.optim.SGD(variables, rate)

        @tw.function
        def step(*batch):
            value, gradients = tw.value_and_grad(loss)(variables, *batch)
            optimizer.step(gradients)
            return value

        return step

    def decoder(self, next_token, weights, cache):
        weights, cache = tw.tree.map(tw.Variable, (weights, cache))
        step = tw.function(lambda token, place: next_token(weights, cache, token, place))
        return lambda token, place: step(token, tw.asarray(place))


def time_in_plugin(side):
    """Returns the seconds from a small program's launch to its end, as the worker measures them."""
    run, _ = cases.call(side, None)
    run()
    with tw.profile() as profile:
        for _ in range(500):
            run()
    with tempfile.TemporaryDirectory() as folder:
        profile.save(path := f"{folder}/trace.json")
        with open(path) as file:
            events = json.load(file)["traceEvents"]
    return statistics.median(e["dur"] for e in events if e["name"] == "TwProgram") / 1e6


if __name__ == "__main__":
    with tw.LocalCluster(1, accelerator=cases.request()["accelerator"]) as cluster:
        side = Side(cluster)
        print(json.dumps(cases.measure(side) | {"plugin": time_in_plugin(side)}))
