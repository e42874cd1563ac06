"""Reads the name of a function and its arguments, calls it, and writes what came of it."""

import importlib
import os
import pickle
import sys
import traceback

import tensorflow as tf


def plain(value):
    return value.numpy() if isinstance(value, tf.Tensor | tf.Variable) else value


def main():
    replies = os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)
    while sys.stdin.buffer.peek(1):
        name, args = pickle.load(sys.stdin.buffer)
        module, function = name.split(".")
        try:
            program = getattr(importlib.import_module(f"{__package__}.{module}"), function)
            reply = (tf.nest.map_structure(plain, program(*args)), None)
        except Exception:
            reply = (None, traceback.format_exc())
        pickle.dump(reply, replies)
        replies.flush()
    os._exit(0)


main()
