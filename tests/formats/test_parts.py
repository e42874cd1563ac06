"""What holds for every format: patterns, replacing, memory and progress."""

import os
import resource

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import safetensors.numpy
import zarr
from format_samples import assert_reads, assert_same, tree, values

import tensorwire as tw
from tensorwire.errors import FailedPreconditionError, InvalidArgumentError, NotFoundError
from tests import support

ENDINGS = pytest.mark.parametrize("name", ["x.safetensors", "x.parquet", "x.zarr"])


def test_parts_are_joined_in_natural_order(folder, device):
    parts = [values("f4", (n, 3, 2), seed=n) for n in (5, 0, 1, 9)]
    layouts = [parts[0], parts[1], parts[2].astype(">f4"), np.asfortranarray(parts[3])]
    for number, part in zip((1, 2, 10, 100), layouts, strict=True):
        np.save(folder / f"part-{number}.npy", part)
    (folder / "._part-1.npy").write_bytes(b"what macOS adds")
    assert_reads(folder / "*.npy", np.concatenate(parts), device)
    for pattern, chosen in [("part-?.npy", [0, 1]), ("part-[!2]*", [0, 2, 3]), ("*-10.npy", [2])]:
        got = tw.read(f"{folder.name}/{pattern}", device=device)
        assert_same(got, np.concatenate([parts[i] for i in chosen]))


def test_folders_in_patterns(folder, device):
    for i, name in enumerate(["2/a", "2/deep/b", "10/a", "10-b/a"]):
        (path := folder / f"{name}.npy").parent.mkdir(parents=True, exist_ok=True)
        np.save(path, [i])
    (folder / "2/circle").symlink_to("..")
    (folder / "notes").touch()
    assert tw.read(folder / "*/a.npy", device=device).tolist() == [0, 2, 3]
    assert tw.read(folder / "**/*.npy", device=device).tolist() == [0, 1, 2, 3]
    with pytest.raises(InvalidArgumentError, match=r"directory.*give a pattern"):
        tw.read(folder / "10", device=device)
    with pytest.raises(NotFoundError, match=r'\*.npz": no file .* matches'):
        tw.read(folder / "*/*.npz", device=device)
    with pytest.raises(InvalidArgumentError, match="not a valid pattern"):
        tw.read(folder / "[a", device=device)


def test_odd_names(folder, device):
    for i, name in enumerate([b"run[1].npy", b"run1.npy", b"run\xff.npy"]):
        with open(os.path.join(os.fsencode(folder), name), "wb") as file:
            np.save(file, [i])
    assert tw.read(folder / "run[1].npy", device=device).tolist() == [0]
    assert tw.read(folder / "run*", device=device).tolist() == [1, 0, 2]


def test_dicts_are_joined_by_name(folder, device):
    parts = [{"x": values("f8", (n, 2), n), "y": values("i1", (n + 3,), n)} for n in (4, 6)]
    for i, part in enumerate(parts):
        safetensors.numpy.save_file(part, folder / str(i))
    want = {name: np.concatenate([part[name] for part in parts]) for name in "xy"}
    assert_reads(folder / "*", want, device)
    assert_same(tw.read(folder / "*", device=device, columns=("y",)), {"y": want["y"]})


@pytest.mark.parametrize(
    ("second", "cause"),
    [
        (np.ones((2, 4)), r'it holds float64 of shape \(2, 4\), but ".*a.npy" holds'),
        (np.ones((2, 3), "f4"), "it holds float32"),
        (np.ones(3), r"shape \(3,\)"),
        (None, 'it is Parquet, but ".*a.npy" is npy'),
    ],
)
def test_parts_that_disagree(folder, device, second, cause):
    np.save(folder / "a.npy", np.ones((2, 3)))
    if second is None:
        pq.write_table(pa.table({"a": [1]}), folder / "b.npy")
    else:
        np.save(folder / "b.npy", second)
    with pytest.raises(InvalidArgumentError, match=f'part ".*b.npy": .*{cause}'):
        tw.read(folder / "*", device=device)


def test_scalars_cannot_be_joined(folder, device):
    for name in "ab":
        np.save(folder / name, 1.0)
    with pytest.raises(InvalidArgumentError, match='a.npy" holds a tensor of rank 0'):
        tw.read(folder / "*", device=device)


def test_patterns_stay_in_the_data_directory(data_dir, folder, device):
    np.save(data_dir.parent / "outside.npy", np.zeros(2))
    (folder / "up").symlink_to("../..")
    (folder / "link.parquet").symlink_to("../../outside.npy")
    for path in [
        "../*.npy",
        data_dir.parent / "*",
        folder / "*/*.npy",
        folder / "*/../../*",
        folder,
    ]:
        with pytest.raises(InvalidArgumentError, match="--data-dir"):
            tw.read(path, device=device)
    for name in ("up/x.zarr", "link.parquet", "../../x.parquet"):
        with pytest.raises(InvalidArgumentError, match="--data-dir"):
            tw.write(folder / name, {"a": [1]}, device=device)


@pytest.mark.parametrize("other", ["thesis.tex", ".git", "_notes"])
def test_a_write_replaces_only_data_of_its_own_kind(folder, device, other):
    (folder / "x.parquet/k=1").mkdir(parents=True)
    for name in ("_SUCCESS", ".a.parquet.crc"):
        (folder / "x.parquet" / name).touch()
    for name in ("a.parquet", "k=1/b.parquet"):
        pq.write_table(pa.table({"old": [1]}), folder / "x.parquet" / name)
    (folder / "x.zarr").mkdir()
    for name in ("x.parquet", "x.zarr"):
        (notes := folder / name / other).write_text("years of work")
        before = tree(folder)
        with pytest.raises(FailedPreconditionError, match=f"{other}.*would be lost"):
            tw.write(folder / name, {"new": [2]}, device=device)
        assert tree(folder) == before
        notes.unlink()
        for column in ("new", "newer"):
            tw.write(folder / name, {column: [2]}, device=device)
            assert_same(tw.read(folder / name, device=device), {column: np.array([2])})
    assert sorted(os.listdir(folder)) == ["x.parquet", "x.zarr"]


def test_parquet_is_for_workers_only(tmp_path):
    with pytest.raises(InvalidArgumentError, match=r"tw\.write"):
        tw.save(tmp_path / "x.parquet", {"a": [1]})
    pq.write_table(pa.table({"a": [1]}), tmp_path / "x.parquet")
    with pytest.raises(InvalidArgumentError, match=r"it is Parquet.*tw\.read"):
        tw.load(tmp_path / "x.parquet")


@ENDINGS
def test_a_failed_write_leaves_the_old_data_whole(tmp_path, name):
    with tw.LocalCluster(workers=1, data_dir=tmp_path) as cluster:
        (device,) = cluster.devices
        tw.write(name, {"x": np.arange(5.0)}, device=device)
        before = tree(tmp_path)
        resource.prlimit(cluster.workers[-1].pid, resource.RLIMIT_FSIZE, (50_000, 50_000))
        with pytest.raises(tw.errors.ResourceExhaustedError, match=f'"{name}": .*too large'):
            tw.write(name, {"x": values("f8", (1 << 21,))}, device=device)
        assert tree(tmp_path) == before


def test_reading_needs_little_more_than_the_result(tmp_path):
    limit, want = 96 << 20, np.arange(9 << 20, dtype="f8")
    pq.write_table(pa.table({"x": want}), tmp_path / "one-group", row_group_size=len(want))
    zarr.create_group(tmp_path / "small").create_array("x", data=want, chunks=(300_001,))
    zarr.create_group(tmp_path / "large").create_array("x", data=want, chunks=want.shape)
    with tw.LocalCluster(workers=1, data_dir=tmp_path, memory_limit=limit) as cluster:
        (device,) = cluster.devices
        for name in ("one-group", "small"):
            assert tw.read(name, device=device)["x"].sum().item() == want.sum()
        with pytest.raises(tw.errors.ResourceExhaustedError, match='"large": chunk "x/c/0"'):
            tw.read("large", device=device, rows=np.s_[1:])
        assert support.peak_memory(cluster.workers[0].pid) < limit + (64 << 20)
