"""Random programs of views, writes and arithmetic, as lines that NumPy and Tensorwire both run.

A program is made by running it on NumPy's arrays, so each line is valid there. Its values stay
small whole numbers, so that results compare exactly.
"""

import math
import random

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

NAMES = {"np": np, "sliding_window_view": sliding_window_view}


class Program:
    """`inputs` maps the first names to arrays, and `expected` every name to its last value."""

    def __init__(self, seed, dtype="float64", length=14):
        self.rng = rng = random.Random(seed)
        self.dtype, self.lines, self.arrays = np.dtype(dtype), [], {}
        for _ in range(2):
            shape = [rng.choice([1, 2, 3, 3, 3, 4, 6]) for _ in range(rng.randint(1, 3))]
            numbers = np.arange(math.prod(shape)).reshape(shape) % 11
            numbers = numbers * (1 + 2j) if self.dtype.kind == "c" else numbers
            self.arrays[self._fresh()] = numbers.astype(dtype)
        self.inputs = {name: a.copy() for name, a in self.arrays.items()}
        while len(self.lines) < length:
            self._add(rng.choices([self._view, self._write, self._compute], [5, 5, 2])[0])
        self.expected = self.arrays

    def __str__(self):
        shapes = [f"# {name}: {a.dtype} {a.shape}" for name, a in self.inputs.items()]
        return "\n".join(shapes + self.lines)

    def run(self, inputs, lines=None, **extra):
        """Returns every name's last value. `at(i)` in a line is an index, by default an int."""
        names = dict(inputs)
        for line in lines or self.lines:
            exec(line, {**NAMES, "at": int, **extra}, names)
        return {name: names[name] for name in self.expected if name in names}

    def _fresh(self):
        return f"a{len(self.arrays)}"

    def _add(self, make):
        name = self.rng.choice([n for n, a in self.arrays.items() if isinstance(a, np.ndarray)])
        line = make(name, self.arrays[name])
        if line is not None:
            names = dict(self.arrays)
            exec(line, {**NAMES, "at": int}, names)
            self.arrays = {n: a for n, a in names.items() if n.startswith("a")}
            self.lines.append(line)

    def _key(self, shape):
        rng, entries = self.rng, []
        for size in shape[: rng.randint(0, len(shape))]:
            if size and rng.random() < 0.35:
                index = rng.randrange(-size, size)
                entries.append(f"at({index})" if rng.random() < 0.3 else str(index))
            else:
                start, stop = (rng.choice(["", "", rng.randint(-size, size)]) for _ in range(2))
                entries.append(f"{start}:{stop}:{rng.choice(['', '', 2, -1, -2])}")
            if rng.random() < 0.1:
                entries.append("None")
        return ", ".join([*entries, "..."] if rng.random() < 0.2 or not entries else entries)

    def _shape_of(self, size):
        sizes = []
        while size > 1 and len(sizes) < 3:
            sizes.append(self.rng.choice([n for n in range(1, size + 1) if size % n == 0]))
            size //= sizes[-1]
        return (*sizes, size)

    def _view(self, name, a):
        rng = self.rng
        choices = [f"{name}[{self._key(a.shape)}]" for _ in range(4)]
        choices += [f"{name}.T", f"{name}.ravel()", f"{name}.flatten()", f"{name}.squeeze()"]
        choices += [f"{name}.reshape({self._shape_of(a.size)})", f"{name}.ravel('F')"]
        choices += [f"{name}.reshape({self._shape_of(a.size)}, order='F')", f"{name}.copy()"]
        choices += [f"{name}.ravel('K')", f"{name}.reshape(-1, order='A')", f"{name}.T"]
        choices += [f"np.broadcast_to({name}, {(2, *a.shape)})", f"np.expand_dims({name}, -1)"]
        choices += [f"np.atleast_2d({name})", f"{name}.real", f"{name}.imag", f"{name}.view()"]
        if a.ndim:
            axis, order = rng.randrange(a.ndim), tuple(rng.sample(range(a.ndim), a.ndim))
            choices += [f"{name}.transpose({order})", f"np.flip({name}, {axis})"]
            choices += [f"np.array_split({name}, 2, {axis})[1]", f"np.moveaxis({name}, {axis}, 0)"]
            if a.shape[axis] > 1:
                choices += [f"sliding_window_view({name}, 2, {axis})"]
        if a.ndim > 1:
            choices += [f"{name}.diagonal({rng.randint(-1, 1)})", f"np.rot90({name})"]
            choices += [f"{name}.swapaxes(0, -1)"]
        if a.ndim == 2 and a.shape[0] == a.shape[1]:
            choices += [f"np.einsum('ii->i', {name})"]
        return f"{self._fresh()} = {rng.choice(choices)}" if a.ndim < 5 else None

    def _operand(self, target):
        """A number, or an array that can be stored in the target, which it may well overlap."""
        fitting = [
            name
            for name, a in self.arrays.items()
            if np.can_cast(a.dtype, target.dtype)
            and a.shape == target.shape[target.ndim - a.ndim :]
        ]
        return self.rng.choice([*fitting, *fitting, str(self.rng.randint(1, 5))])

    def _write(self, name, a):
        if not a.flags.writeable:
            return None
        rng, key = self.rng, self._key(a.shape)
        part = eval(f"a[{key}]", {"a": a, "at": int})
        whole, sign = self._operand(a), rng.choice("+-")
        choices = [f"{name}[{key}] = ({self._operand(part)}) + 0", f"{name} {sign}= {whole}"]
        choices += [f"{name}[{key}] {sign}= {self._operand(part)}", f"{name}[...] = {whole}"]
        choices += [f"np.add({name}, {whole}, out={name})", f"np.copyto({name}, {whole})"]
        choices += [f"{name}.fill(7)", f"{name}[{name}.real > 4] = 2", f"{name}.flat[::2] = 5"]
        if a.ndim and a.size:
            picks = [rng.randrange(-len(a), len(a)) for _ in range(3)]
            choices += [f"{name}[{picks}] = 6", f"np.add.at({name}, {picks}, 1)"]
            choices += [f"{name}[{picks}] += 1", f"for row in {name}: row -= 1"]
            choices += [f"{name}.sort()"] * (a.dtype.kind != "c")
        return rng.choice(choices)

    def _compute(self, name, a):
        rng = self.rng
        choices = [f"{name} + {self._operand(a)}", f"{name}.sum()", f"{name} * 2", f"-{name}"]
        choices += [f"np.copy({name})", f"{name}.copy('F')", f"np.ones_like({name})"]
        choices += [f"np.where({name}.real > 3, {name}, {self._operand(a)})"]
        if a.ndim and a.size:
            axis = rng.randrange(a.ndim)
            choices += [f"{name}.sum({axis}, {name}.dtype)", f"np.roll({name}, 1, {axis})"]
            choices += [f"np.concatenate([{name}, {name}], {axis})"]
            choices += [f"{name}[{':, ' * axis}[0, -1]]"]
        if a.ndim == 2:
            choices += [f"({name}.real > 3) * 1 @ {name}.T"]
        return f"{self._fresh()} = {self.rng.choice(choices)}"
