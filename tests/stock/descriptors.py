"""Reads the protocol descriptors that are compiled into our worker and into TensorFlow."""

import functools
import importlib.util
import mmap
from pathlib import Path

from google.protobuf import descriptor_pool, message_factory
from google.protobuf.descriptor_pb2 import FileDescriptorProto

import tensorwire as tw

_LAST_FIELD = 12  # `syntax`, which ends a FileDescriptorProto that has it


def _varint(data, at):
    value = shift = 0
    while True:
        value, shift, at = value | (data[at] & 0x7F) << shift, shift + 7, at + 1
        if data[at - 1] < 0x80:
            return value, at


def _extract(binary, name):
    with binary.open("rb") as file, mmap.mmap(file.fileno(), 0, prot=mmap.PROT_READ) as data:
        start = at = data.find(b"\n" + bytes([len(name)]) + name.encode() + b"\x12")
        if start < 0:
            return None
        field = 1
        while field <= data[at] >> 3 <= _LAST_FIELD and field != _LAST_FIELD:
            tag, at = _varint(data, at)
            field = tag >> 3
            length, at = _varint(data, at)
            at += length if tag & 7 == 2 else 0
        return FileDescriptorProto.FromString(data[start:at])


def _load(binaries, roots):
    pool, files = descriptor_pool.DescriptorPool(), {}

    def visit(name):
        if name not in files:
            file = next(filter(None, (_extract(binary, name) for binary in binaries)), None)
            assert file is not None, f"no binary holds {name}"
            for dependency in file.dependency:
                visit(dependency)
            files[name] = pool.AddSerializedFile(file.SerializeToString())

    for root in roots:
        visit(root)
    return pool, list(files.values())


@functools.cache
def ours():
    """Returns a pool and a list of the files that we wrote for TensorFlow's services."""
    return _load(
        [Path(tw.__file__).parent / "bin" / "tensorwire"],
        ["proto/tfgrpc/eager_service.proto", "proto/tfgrpc/worker_service.proto"],
    )


def tensorflows():
    """Returns a pool of the installed TensorFlow's, without importing it."""
    folder = Path(importlib.util.find_spec("tensorflow").origin).parent
    binaries = [folder / f"libtensorflow_{part}.so.2" for part in ("framework", "cc")]
    roots = [f"tensorflow/core/protobuf/{name}.proto" for name in ("eager_service", "worker")]
    return _load(binaries, roots)[0], binaries[1]


def message(name):
    """Returns the class of one of our messages, by its name after `tensorflow.`."""
    return message_factory.GetMessageClass(ours()[0].FindMessageTypeByName(f"tensorflow.{name}"))
