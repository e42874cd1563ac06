"""Zarr that zarr-python writes, and ours as it reads it."""

import json

import numcodecs
import numpy as np
import pytest
import xarray as xr
import zarr
from format_samples import DTYPES, assert_reads, assert_same, damaged, values
from zarr import codecs

import tensorwire as tw
from tensorwire._files import plans
from tensorwire.errors import DTypeError, InvalidArgumentError, NotFoundError, UnimplementedError

pytestmark = pytest.mark.filterwarnings("ignore::zarr.errors.ZarrUserWarning")
VERSIONS = pytest.mark.parametrize("version", [2, 3])


def store(path, data, **options):
    array = zarr.create_array(path, shape=data.shape, dtype=data.dtype, overwrite=True, **options)
    array[...] = data
    return array


def compressible(dtype, count):
    """Has noise, runs, and repeats from near and far."""
    noise = values(dtype, (count // 8,))
    steps = (np.arange(count) // 3 % 100).astype(dtype)
    return np.concatenate([noise, steps[: count // 3], noise, np.zeros(900, dtype), steps])[:count]


@VERSIONS
def test_every_dtype_with_the_default_codecs(folder, device, version):
    group = zarr.create_group(folder / "g", zarr_format=version)
    want = {dtype.name: values(dtype, (11, 5)) for dtype in sorted(DTYPES, key=lambda d: d.name[0])}
    for name, data in want.items():
        group.create_array(name, data=data, chunks=(6, 3))
    assert_same(tw.read(folder / "g", device=device, columns=want), want)
    assert_reads(folder / "g/complex64", want["complex64"], device)


@pytest.mark.parametrize("compressor", ["lz4", "lz4hc", "zstd", "zlib", "blosclz"])
@pytest.mark.parametrize("shuffle", [0, 1, 2])
def test_blosc(folder, worker, compressor, shuffle):
    for dtype, count, block, level in [
        ("f8", 70_003, 0, 5),
        ("i2", 40_000, 4096, 9),
        ("u1", 200_000, 0, 5),
        ("c16", 5000, 0, 1),
        ("f4", 1001, 0, 0),
        ("f4", 5, 0, 5),
    ]:
        want, blosc = compressible(dtype, count), numcodecs.Blosc(compressor, level, shuffle, block)
        store(folder / "x", want, chunks=want.shape, compressors=blosc, zarr_format=2)
        assert_same(tw.read(folder / "x", device=worker), want)


OLD = {
    "raw": {"compressors": None},
    "zlib": {"compressors": numcodecs.Zlib()},
    "gzip": {"compressors": numcodecs.GZip()},
    "bz2": {"compressors": numcodecs.BZ2()},
    "lz4": {"compressors": numcodecs.LZ4()},
    "zstd": {"compressors": numcodecs.Zstd(checksum=True)},
    "shuffle": {"filters": [numcodecs.Shuffle(4)], "compressors": numcodecs.Zlib()},
    "rounded": {"filters": [numcodecs.BitRound(5), numcodecs.Quantize(1, "f4")]},
    "fortran": {"order": "F"},
    "nested": {"chunk_key_encoding": {"name": "v2", "separator": "/"}},
}
BIG = codecs.BytesCodec(endian="big")
NEW = {
    "raw": {"compressors": None},
    "gzip": {"compressors": codecs.GzipCodec()},
    "blosc": {"compressors": codecs.BloscCodec(cname="zstd", shuffle="bitshuffle")},
    "checksum": {"compressors": codecs.Crc32cCodec()},
    "chain": {"compressors": [codecs.Crc32cCodec(), codecs.GzipCodec(), codecs.ZstdCodec()]},
    "big": {"serializer": BIG},
    "transposed": {"filters": [codecs.TransposeCodec(order=(1, 2, 0))]},
    "twice": {"filters": [codecs.TransposeCodec(order=o) for o in [(1, 2, 0), (1, 0, 2)]]},
    "dots": {"chunk_key_encoding": {"name": "default", "separator": "."}},
    "old keys": {"chunk_key_encoding": {"name": "v2", "separator": "."}},
    "shards": {"shards": (8, 6, 6)},
    "transposed in shards": {
        "shards": (8, 6, 3),
        "filters": [codecs.TransposeCodec(order=(2, 0, 1))],
    },
    "index first": {
        "compressors": None,
        "serializer": codecs.ShardingCodec(
            chunk_shape=(2, 3, 1), index_location="start", index_codecs=[BIG]
        ),
    },
    "shards compressed whole": {"serializer": codecs.ShardingCodec(chunk_shape=(2, 1, 3))},
    "shards in shards": {
        "compressors": None,
        "serializer": codecs.ShardingCodec(
            chunk_shape=(2, 3, 3), codecs=[codecs.ShardingCodec(chunk_shape=(1, 3, 1))]
        ),
    },
}


@pytest.mark.parametrize(("version", "case"), [*((2, c) for c in OLD), *((3, c) for c in NEW)])
def test_codecs_and_keys(folder, device, version, case):
    options = (OLD if version == 2 else NEW)[case]
    array = store(
        folder / "x", values("f4", (10, 5, 3)), chunks=(4, 3, 3), zarr_format=version, **options
    )
    assert_reads(folder / "x", array[...], device)


@pytest.mark.parametrize("dtype", [">i2", ">f8", ">c8"])
@pytest.mark.parametrize("chunks", [(5, 4), (20, 9), (1, 1)], ids=str)
def test_big_endian_in_fortran_order(folder, device, dtype, chunks):
    want = values(dtype[1:], (10, 4))
    store(folder / "x", want.astype(dtype), chunks=chunks, order="F", zarr_format=2)
    assert_reads(folder / "x", want, device)


@VERSIONS
@pytest.mark.parametrize(
    ("dtype", "fill"),
    [
        ("f4", np.nan),
        ("f2", -np.inf),
        ("f8", 0.1),
        ("i1", -128),
        ("u8", 2**64 - 1),
        ("i8", -(2**63) + 1),
        ("?", True),
        ("c8", complex(np.nan, 2)),
        ("i4", None),
    ],
)
def test_missing_chunks_have_the_fill_value(folder, device, version, dtype, fill):
    options = {"shards": (6, 4)} if version == 3 else {}
    array = zarr.create_array(
        folder / "x",
        shape=(14, 5),
        chunks=(3, 2),
        dtype=dtype,
        fill_value=fill,
        zarr_format=version,
        **options,
    )
    array[4:6, 1:3] = values(dtype, (2, 2))
    assert_reads(folder / "x", array[...], device, [np.s_[::-3]])


@VERSIONS
def test_scalars_and_empty_arrays(folder, device, version):
    for shape in [(), (0,), (0, 3), (3, 0)]:
        want = values("f8", shape)
        store(folder / "x", want, chunks=tuple(max(n, 1) for n in shape), zarr_format=version)
        assert_same(tw.read(folder / "x", device=device), want)


@VERSIONS
def test_groups(folder, device, version):
    group = zarr.create_group(path := folder / "g.zarr", zarr_format=version)
    group.attrs.update(missing=float("nan"), text='a "NaN" \\', low=-float("inf"))
    want = {"a/b/x": values("i2", (4,)), "x2": values("f4", (9, 2)), "x10": values("u1", (3,))}
    for name, data in want.items():
        group.create_array(name, data=data, attributes={"valid_max": float("inf")})
    group.create_array("names", shape=(2,), dtype=str)
    group.create_array("when", shape=(2,), dtype="M8[s]")
    zarr.consolidate_metadata(path)
    (path / ".DS_Store").touch()
    (path / "README.md").write_text("notes")
    assert_reads(path, want, device)
    assert_same(tw.read(path, device=device, columns=["a/b/x"]), {"a/b/x": want["a/b/x"]})
    for name in ("names", "when"):
        with pytest.raises(DTypeError, match=f'g.zarr": column "{name}": it holds dtype'):
            tw.read(path, device=device, columns=[name])
        with pytest.raises(DTypeError, match=f'{name}": it holds dtype'):
            tw.read(path / name, device=device)
    for name in ("x3", "../g.zarr/x2"):
        with pytest.raises(NotFoundError, match=f'no column "{name}", but has.*"x10"'):
            tw.read(path, device=device, columns=[name])
    with pytest.raises(InvalidArgumentError, match="one array"):
        tw.read(path / "x2", device=device, columns=["x2"])


@VERSIONS
def test_metadata_that_was_edited_on_windows(folder, worker, version):
    store(folder / "x", want := values("i2", (4,)), zarr_format=version, attributes={"é": "Größe"})
    document = folder / "x" / (".zarray" if version == 2 else "zarr.json")
    text = json.dumps(json.loads(document.read_text()), indent="\t", ensure_ascii=False)
    document.write_text(text + "\n\n", encoding="utf-8-sig", newline="\r\n")
    assert_same(tw.read(folder / "x", device=worker), want)


def test_stores_are_joined(folder, device):
    parts = [values("f4", (n, 3), seed=n) for n in (4, 7, 2)]
    for year, version, part in zip((8, 9, 10), (2, 3, 3), parts, strict=True):
        group = zarr.create_group(folder / f"{year}.zarr", zarr_format=version)
        group.create_array("t", data=part, chunks=(3, 2))
    assert_reads(folder / "*.zarr/t", np.concatenate(parts), device)
    assert_reads(folder / "*.zarr", {"t": np.concatenate(parts)}, device)


def test_an_unknown_codec_matters_only_for_its_array(folder, device):
    group = zarr.create_group(folder / "g", zarr_format=2)
    group.create_array("good", data=np.arange(3))
    group.create_array("odd", data=np.arange(3), compressors=numcodecs.LZMA())
    with pytest.raises(UnimplementedError, match='column "odd": it uses the codec "lzma"'):
        tw.read(folder / "g", device=device)
    assert tw.read(folder / "g", device=device, columns=["good"])["good"].tolist() == [0, 1, 2]


@pytest.mark.parametrize(
    "change",
    [
        {"shape": [-1]},
        {"shape": [1 << 62, 8]},
        {"shape": "big"},
        {"chunks": [0]},
        {"chunks": [2, 2]},
        {"chunks": None},
        {"order": None},
        {"fill_value": 300},
        {"fill_value": 0.5},
        {"dimension_separator": "/../"},
        {"zarr_format": 1},
    ],
    ids=str,
)
def test_damaged_metadata(folder, worker, change):
    store(folder / "x.zarr", values("i1", (4,)), zarr_format=2)
    document = folder / "x.zarr/.zarray"
    document.write_text(json.dumps(json.loads(document.read_text()) | change))
    with pytest.raises(InvalidArgumentError, match='x.zarr": .*its metadata is damaged'):
        tw.read(folder / "x.zarr", device=worker)


def test_only_the_chunks_that_are_needed_are_read(folder, device):
    want = values("f8", (9, 2))
    zarr.create_group(folder / "g").create_array("x", data=want, chunks=(3, 2))
    (folder / "g/x/c/1/0").write_bytes(b"")
    assert_same(tw.read(folder / "g/x", device=device, rows=np.s_[2::4]), want[2::4])
    with pytest.raises(InvalidArgumentError, match='g": chunk "x/c/1/0": it is truncated'):
        tw.read(folder / "g", device=device)


@pytest.mark.parametrize("case", ["lz4", "blosclz", "zstd", "shards"])
def test_damage_never_harms_the_worker(folder, worker, case):
    want, checked = compressible("i4", 1200), case == "shards"
    if checked:
        options = {"chunks": (300,), "shards": (1200,), "compressors": codecs.Crc32cCodec()}
    else:
        options = {"chunks": (1200,), "compressors": codecs.BloscCodec(cname=case, blocksize=1024)}
    store(folder / "x", want, **options)
    chunk, refused = folder / "x/c/0", 0
    for data in damaged(chunk.read_bytes(), 120):
        chunk.write_bytes(data)
        try:
            got = tw.read(folder / "x", device=worker)
        except InvalidArgumentError as error:
            refused += 1
            assert 'x": chunk "c/0"' in str(error)
        else:
            assert not checked or np.array_equal(got, want)
    assert refused > 20


def test_a_chunk_cannot_lead_outside_the_data_directory(data_dir, folder, worker):
    store(folder / "x", np.zeros(2, "u1") + 1, compressors=None, zarr_format=2)
    (outside := data_dir.parent / "secret").write_bytes(b"ab")
    (folder / "x/0").unlink()
    (folder / "x/0").symlink_to(f"../../../{outside.name}")
    with pytest.raises(InvalidArgumentError, match='chunk "0": the path leads outside'):
        tw.read(folder / "x", device=worker)


@VERSIONS
@pytest.mark.parametrize("chunk", [plans.CHUNK, 300, 40])
def test_others_read_ours(folder, device, version, chunk, monkeypatch):
    monkeypatch.setattr(plans, "CHUNK", chunk)
    want = {dtype.name: values(dtype, (7,)) for dtype in DTYPES}
    want |= {"cube": values("f4", (11, 3, 5)), "one": np.array(0), "none": np.ones((0, 2))}
    tensors = {name: tw.asarray(x, device=device) for name, x in want.items()}
    tw.write(folder / "g.zarr", tensors | {"a/b/c": 2.5}, device=device, zarr_format=version)
    group = zarr.open_group(folder / "g.zarr", mode="r")
    assert group.metadata.zarr_format == version
    assert_same({name: group[name][...] for name in want}, want)
    assert group["a"]["b"]["c"][...] == 2.5
    dataset = xr.open_zarr(folder / "g.zarr", consolidated=False, chunks=None)
    assert_same({name: dataset[name].values for name in want}, want)
    assert_same(tw.read(folder / "g.zarr", device=device, columns=want), want)
    tw.write(f"{folder}/g.zarr/", tensors["cube"], device=device, zarr_format=version)
    assert_same(zarr.open_array(folder / "g.zarr", mode="r")[...], want["cube"])


@pytest.mark.parametrize("name", ["", "../x", "/x", "a//b", "zarr.json", ".zattrs", "ok/x"])
def test_names_that_zarr_cannot_hold(folder, device, name):
    with pytest.raises(InvalidArgumentError, match=r"g\.zarr.*(not allow the name|both an array)"):
        tw.write(folder / "g.zarr", {"ok": 1, name: 2}, device=device)
    assert not list(folder.iterdir())
