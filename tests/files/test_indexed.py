"""Checkpoints of several files. tests/models opens one that transformers has written."""

import json

import numpy as np
import pytest
import safetensors.numpy
from file_samples import GOOD_NPY, assert_same, checkpoint

import tensorwire as tw
from tensorwire import errors

INDEX = "model.safetensors.index.json"
ONE = np.ones(2)


def write(folder, parts, places=None):
    folder.mkdir(exist_ok=True)
    for name, tensors in parts.items():
        data = tensors if isinstance(tensors, bytes) else safetensors.numpy.save(tensors)
        (folder / name).write_bytes(data)
    if places is None:
        places = {name: part for part, tensors in parts.items() for name in tensors}
    (folder / INDEX).write_text(json.dumps({"metadata": {}, "weight_map": places}, indent=2))
    return folder / INDEX


def test_the_parts_make_one_dict(tmp_path, line):
    items = list(checkpoint().items())
    index = write(tmp_path, {f"part-{i}": dict(items[i::3]) for i in range(3)})
    assert_same(tw.load(index), checkpoint())
    spread = tw.load(tmp_path, device=line)
    assert_same(spread, checkpoint())
    assert {x.device for x in spread.values()} == {line}
    fresh = {name: tw.Variable(np.zeros_like(x)) for name, x in items}
    assert_same(tw.load(index, into=fresh), checkpoint())


def test_a_folder_with_one_file(tmp_path):
    tw.save(tmp_path / "model.safetensors", {"a": ONE})
    assert_same(tw.load(tmp_path), {"a": ONE})


def test_a_cache_of_links_opens_beside_the_link(tmp_path):
    index = write(tmp_path / "blobs", {"1f": {"a": ONE}}, {"a": "part"})
    (folder := tmp_path / "snapshot").mkdir()
    (folder / INDEX).symlink_to(index)
    (folder / "part").symlink_to("../blobs/1f")
    assert_same(tw.load(folder / INDEX), {"a": ONE})


def test_a_header_whose_length_looks_like_json(tmp_path):
    header = b'{"a":{"dtype":"U8","shape":[],"data_offsets":[0,1]}}'.ljust(ord("{"))
    (tmp_path / "x").write_bytes(len(header).to_bytes(8, "little") + header + b"\7")
    assert tw.load(tmp_path / "x")["a"].item() == 7


@pytest.mark.parametrize("name", ["../other", "sub/../../other", "absolute"])
def test_an_index_cannot_name_files_outside_its_folder(tmp_path, name):
    tw.save(tmp_path / "other", {"a": ONE})
    index = write(tmp_path / "model", {}, {"a": name.replace("absolute", str(tmp_path / "other"))})
    (index.parent / "sub").mkdir()
    with pytest.raises(errors.InvalidArgumentError, match="other', which is outside its folder"):
        tw.load(index)


@pytest.mark.parametrize(
    ("second", "places", "cause"),
    [
        ({"b": ONE}, {"b": "2", "c": "2"}, "part '2': it lacks 'c'"),
        ({"b": ONE, "c": ONE}, {"b": "2"}, "part '2': it holds 'c', which the index does not"),
        ({"b": ONE, "a": ONE}, {"b": "2"}, "part '2': it holds 'a', which the index puts in '1'"),
        (safetensors.numpy.save({"b": ONE})[:-1], {"b": "2"}, "part '2': .*truncated"),
        (GOOD_NPY, {"b": "2"}, "part '2': it is a npy file"),
        ({}, {"b": INDEX}, f"part '{INDEX}': "),
        ({}, {"b": "."}, "part '.': it is a directory"),
        *[({}, {"b": part}, "no file name") for part in (2, None, "", "a\0b", "\ud800")],
    ],
)
def test_damaged_or_disagreeing_parts_change_nothing(tmp_path, second, places, cause):
    index = write(tmp_path, {"1": {"a": ONE}, "2": second}, {"a": "1", **places})
    a = tw.Variable(np.zeros(2))
    with pytest.raises(errors.InvalidArgumentError, match=f"{INDEX}': .*{cause}"):
        tw.load(index, into={"a": a}, strict=False)
    assert a.tolist() == [0, 0]


def test_a_missing_part(tmp_path):
    with pytest.raises(errors.NotFoundError, match="part 'absent'") as caught:
        tw.load(write(tmp_path, {}, {"a": "absent"}))
    assert isinstance(caught.value, FileNotFoundError)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (b'{"weight_map": {"a": "1"', "truncated or damaged index"),
        (b'{"weight_map": {"a": "\xff"}}', "truncated or damaged index"),
        (b'{"a":' * 100_000, "truncated or damaged index"),
        (b'{"weight_map": {"a": "1", "a": "2"}}', "lists 'a' twice"),
        (b'\n {"hidden_size": 8}', "has no weight_map"),
        (b'{"weight_map": ["a"]}', "has no weight_map"),
    ],
    ids=["cut", "bytes", "deep", "repeated", "config", "list"],
)
def test_a_damaged_index(tmp_path, text, cause):
    (tmp_path / INDEX).write_bytes(text)
    with pytest.raises(errors.InvalidArgumentError, match=cause):
        tw.load(tmp_path)
