"""Parquet that PyArrow, pandas and Polars write, and ours as they read it."""

import datetime
import decimal

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from format_samples import REALS, assert_reads, assert_same, damaged, values

import tensorwire as tw
from tensorwire.errors import DTypeError, InvalidArgumentError, NotFoundError

NO_HALVES = [dtype for dtype in REALS if dtype != np.float16]


def table(rows, dtypes=REALS, seed=0):
    return {dtype.name: values(dtype, (rows,), seed) for dtype in dtypes}


def joined(parts):
    return {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}


def arrays(arrow_table):
    return {name: arrow_table[name].to_numpy() for name in arrow_table.column_names}


@pytest.mark.parametrize("compression", ["none", "snappy", "gzip", "brotli", "zstd", "lz4"])
@pytest.mark.parametrize("pages", ["1.0", "2.0"])
def test_pyarrow_with_every_compression(folder, device, compression, pages):
    want = table(2000)
    want["few"] = values("int64", (2000,)) % 5
    options = {"row_group_size": 700, "data_page_size": 512, "write_batch_size": 100}
    path = folder / "x"
    pq.write_table(
        pa.table(want), path, compression=compression, data_page_version=pages, **options
    )
    assert_reads(path, want, device, [np.s_[690:1410], np.s_[::-301]])


@pytest.mark.parametrize(
    ("encoding", "dtypes"),
    [
        ("PLAIN", "?bhiqBHIQefd"),
        ("DELTA_BINARY_PACKED", "bhiqBHIQ"),
        ("BYTE_STREAM_SPLIT", "iqefd"),
        ("RLE", "?"),
    ],
)
def test_every_encoding_over_several_batches(folder, device, encoding, dtypes):
    want = table(20_001, [np.dtype(code) for code in dtypes])
    options = {"use_dictionary": False, "column_encoding": encoding, "write_page_index": True}
    pq.write_table(pa.table(want), folder / "x", **options)
    assert_reads(folder / "x", want, device)


@pytest.mark.parametrize("rows", [0, 1, 30_000])
def test_pandas_and_polars(folder, device, rows):
    want = table(rows, NO_HALVES)
    pd.DataFrame(want).to_parquet(folder / "pandas.parquet")
    pl.DataFrame(want).write_parquet(folder / "polars.parquet", row_group_size=9000)
    assert_reads(folder / "pandas.parquet", want, device)
    assert_reads(folder / "polars.parquet", want, device)


def test_a_frame_as_people_save_it(folder, device):
    frame = pd.DataFrame(
        {
            "when": pd.date_range("2024-01-01", periods=4),
            "name": list("abcd"),
            "Größe (m).1": [1.5, None, 3, 4],
            "tags": [[1], [2, 3], [], None],
            "point": [{"x": 1, "y": 2}] * 4,
            "count": pd.array([1, 2, 3, 4], dtype="Int16"),
            "day": [datetime.date(2024, 1, 1)] * 4,
            "nothing": [None] * 4,
            "grade": pd.Categorical([3, 1, 3, 2]),
        },
        index=[7, 1, 5, 3],
    )
    frame.to_parquet(path := folder / "my data.parquet.gzip", compression="gzip")
    want = {
        "Größe (m).1": np.array([1.5, np.nan, 3, 4]),
        "count": np.array([1, 2, 3, 4], np.int16),
        "grade": np.array([3, 1, 3, 2]),
    }
    assert_same(tw.read(path, device=device), want)
    got = tw.read(path, device=device, columns=frame.columns[[8, 5]])
    assert_same(got, {"grade": want["grade"], "count": want["count"]})
    assert tw.read(path, device=device, columns=[]) == {}
    index = tw.read(path, device=device, columns=["__index_level_0__"])
    assert index["__index_level_0__"].tolist() == [7, 1, 5, 3]
    for name in ("when", "name", "tags", "point", "day", "nothing"):
        with pytest.raises(DTypeError, match=f'my data.*column "{name}": it holds'):
            tw.read(path, device=device, columns=["count", name])
    with pytest.raises(NotFoundError, match='no column "Count", but has.*"count"'):
        tw.read(path, device=device, columns=["Count"])
    with pytest.raises(DTypeError, match="a list of names"):
        tw.read(path, device=device, columns="count")
    frame[["name"]].to_parquet(path)
    with pytest.raises(DTypeError, match="no column holds numbers"):
        tw.read(path, device=device)


@pytest.mark.parametrize("pages", ["1.0", "2.0"])
@pytest.mark.parametrize("dictionary", [False, True])
def test_nulls_become_nan_in_floats(folder, device, pages, dictionary):
    full = table(20_000, [np.dtype(code) for code in "efd"])
    mask = values(bool, (20_000,))
    mask[9000:18_000] = True
    stored = pa.table({name: pa.array(x, mask=mask) for name, x in full.items()})
    options = {"data_page_size": 2048, "data_page_version": pages, "use_dictionary": dictionary}
    pq.write_table(stored, folder / "x", **options)
    assert_reads(folder / "x", {k: np.where(mask, np.nan, x) for k, x in full.items()}, device)


@pytest.mark.parametrize("dtype", [pl.Int8, pl.UInt32, pl.Int64, pl.Boolean], ids=str)
def test_other_nulls_are_errors_where_they_are_read(folder, device, dtype):
    column = pl.Series([1, 0, 1, 1, None, 1]).cast(dtype)
    pl.DataFrame({"age": column}).write_parquet(folder / "x.parquet", row_group_size=3)
    with pytest.raises(InvalidArgumentError, match='x.parquet": column "age": row 4 is null'):
        tw.read(folder / "x.parquet", device=device)
    assert tw.read(folder / "x.parquet", device=device, rows=np.s_[1::2])["age"].tolist() == [
        0,
        1,
        1,
    ]


@pytest.mark.parametrize("as_integer", [False, True])
def test_decimals_become_floats(folder, device, as_integer):
    prices = [decimal.Decimal("-12345.67"), None, decimal.Decimal("0.01")]
    stored = pa.table({str(n): pa.array(prices, pa.decimal128(n, 2)) for n in (9, 18, 38)})
    pq.write_table(stored, folder / "x", store_decimal_as_integer=as_integer)
    want = dict.fromkeys(["9", "18", "38"], np.array([-12345.67, np.nan, 0.01]))
    assert_same(tw.read(folder / "x", device=device), want)


def test_a_directory_as_spark_writes_it(folder, device):
    parts = [table(rows, NO_HALVES, seed=rows) for rows in (5, 0, 12, 3)]
    for number, part in zip((2, 9, 10, 11), parts, strict=True):
        name = f"part-{number}-c000.snappy.parquet"
        shuffled = dict(reversed(part.items())) if number == 10 else part
        stamps = {"when": np.zeros(len(part["bool"]), "M8[ns]")}
        pq.write_table(pa.table(shuffled | stamps), folder / name, flavor="spark")
        (folder / f".{name}.crc").write_bytes(b"crc")
    pq.write_metadata(pa.table(parts[0]).schema, folder / "_common_metadata")
    for name in ("_SUCCESS", ".DS_Store", "._part-2-c000.snappy.parquet"):
        (folder / name).touch()
    assert_reads(folder / "*", joined(parts), device)
    (folder / "README.txt").write_text("notes")
    (folder / "_temporary").mkdir()
    pq.write_table(pa.table(parts[0]), folder / "_temporary/attempt.parquet")
    assert_reads(f"{folder}/", joined(parts), device)
    (folder / "_delta_log").mkdir()
    with pytest.raises(InvalidArgumentError, match="Delta Lake"):
        tw.read(folder, device=device)


@pytest.mark.parametrize("library", ["pandas", "polars"])
def test_partitions_give_their_keys(folder, device, library):
    want = {"x": np.arange(4.0), "month": np.array([2, 2, 10, 10]), "p": np.array([0.5, 1, 1, 2])}
    frame, keys = want | {"city": ["a b"] * 4}, ["city", "month", "p"]
    if library == "pandas":
        pd.DataFrame(frame).to_parquet(folder / "d", partition_cols=keys)
    else:
        pl.DataFrame(frame).write_parquet(folder / "d", partition_by=keys)
    assert_reads(folder / "d", want, device)
    assert_same(tw.read(folder / "d/**/*.parquet", device=device), want)
    with pytest.raises(DTypeError, match='column "city"'):
        tw.read(folder / "d", device=device, columns=["city"])


@pytest.mark.parametrize(
    ("second", "cause"),
    [
        ({"a": [1.0], "b": [2]}, 'its column "a" is float64.*part-1.parquet" is int64'),
        ({"b": [2]}, 'no column "a"'),
        ({"a": ["text"], "b": [2]}, 'no column "a"'),
        ({"a": [1], "b": [2], "c": [3]}, 'it has a column "c"'),
    ],
)
def test_parts_that_disagree(folder, device, second, cause):
    pq.write_table(pa.table({"a": [1], "b": [1]}), folder / "part-1.parquet")
    pq.write_table(pa.table(second), folder / "part-2.parquet")
    with pytest.raises(InvalidArgumentError, match=f'part ".*part-2.parquet": .*{cause}'):
        tw.read(folder, device=device)
    assert tw.read(folder, device=device, columns=["b"])["b"].tolist() == [1, 2]


@pytest.mark.parametrize("keep", [0, 3, 40, -1])
def test_a_part_that_was_cut_short(folder, device, keep):
    for name in ("a.parquet", "b.parquet"):
        pq.write_table(pa.table(table(10)), folder / name)
    (folder / "b.parquet").write_bytes((folder / "b.parquet").read_bytes()[:keep])
    with pytest.raises(InvalidArgumentError, match='b.parquet": it is truncated'):
        tw.read(folder, device=device)


def test_only_the_row_groups_and_columns_that_are_needed_are_read(folder, device):
    want = table(300, [np.dtype("d"), np.dtype("q")])
    pq.write_table(pa.table(want), path := folder / "x", row_group_size=100, use_dictionary=False)
    data, footer = bytearray(path.read_bytes()), pq.read_metadata(path)
    for group, column in [(0, 0), (0, 1), (1, 1), (2, 0), (2, 1)]:
        chunk = footer.row_group(group).column(column)
        size = chunk.total_compressed_size
        data[chunk.data_page_offset : chunk.data_page_offset + size] = b"\xff" * size
    path.write_bytes(data)
    got = tw.read(path, device=device, rows=np.s_[100:200], columns=["float64"])
    assert_same(got["float64"], want["float64"][100:200])
    with pytest.raises(InvalidArgumentError, match='x": column "float64": .*damaged'):
        tw.read(path, device=device, rows=np.s_[99:200], columns=["float64"])


@pytest.mark.parametrize(
    "options",
    [
        {"compression": "none"},
        {"compression": "snappy", "data_page_version": "2.0"},
        {"compression": "none", "write_page_checksum": True},
        {"compression": "none", "use_dictionary": False, "column_encoding": "DELTA_BINARY_PACKED"},
    ],
    ids=["dictionary", "snappy", "checksums", "delta"],
)
def test_damage_never_harms_the_worker(folder, worker, options):
    columns = {"a": values("int64", (150,)) % 9, "b": values("int32", (150,))}
    if "column_encoding" not in options:
        columns |= {
            "c": pa.array(values("e", (150,)), mask=columns["a"] == 0),
            "d": columns["b"] > 0,
        }
    pq.write_table(pa.table(columns), path := folder / "x", store_schema=False, **options)
    refused = 0
    for data in damaged(path.read_bytes(), 300):
        path.write_bytes(data)
        try:
            tw.read(path, device=worker)
        except (InvalidArgumentError, tw.errors.UnimplementedError) as error:
            refused += 1
            assert f'"{path}"' in str(error)
    assert refused > 30


@pytest.mark.parametrize("pages", ["1.0", "2.0"])
@pytest.mark.parametrize("dictionary", [False, True])
def test_checksums_are_verified(folder, device, pages, dictionary):
    want = {"a": np.arange(3000.0), "b": values("int64", (3000,))}
    options = {"data_page_version": pages, "use_dictionary": dictionary, "compression": "none"}
    options |= {"data_page_size": 512, "write_batch_size": 100, "write_page_checksum": True}
    pq.write_table(pa.table(want), path := folder / "x", **options)
    assert_reads(path, want, device)
    good, chunk = path.read_bytes(), pq.read_metadata(path).row_group(0).column(0)
    last = (chunk.dictionary_page_offset or chunk.data_page_offset) + chunk.total_compressed_size
    for at in good.index(np.float64(1234).tobytes()) + 5, last - 1:
        path.write_bytes(good[:at] + bytes([good[at] ^ 1]) + good[at + 1 :])
        with pytest.raises(InvalidArgumentError, match='x": column "a": .*match its checksum'):
            tw.read(path, device=device)
        assert_same(tw.read(path, device=device, columns=["b"])["b"], want["b"])


@pytest.mark.parametrize("rows", [0, 7, 300_000])
def test_others_read_ours(folder, device, rows):
    want = table(rows)
    want["float64"][:1] = np.nan
    tensors = {name: tw.asarray(x, device=device) for name, x in want.items()}
    tw.write(path := folder / "new/x.parquet", tensors, device=device)
    assert_same(arrays(pq.read_table(path)), want)
    assert_same({k: x.to_numpy() for k, x in pd.read_parquet(path).items()}, want)
    assert_same({x.name: x.to_numpy() for x in pl.read_parquet(path)}, want)
    assert_same(tw.read(path, device=device), want)


@pytest.mark.parametrize(
    ("contents", "error", "cause"),
    [
        (np.ones(3), DTypeError, "holds a dict"),
        ({}, InvalidArgumentError, "at least one column"),
        ({"m": np.ones((3, 2))}, InvalidArgumentError, r'"m" has shape \(3, 2\)'),
        ({"a": np.ones(3), "b": np.ones(4)}, InvalidArgumentError, '"b" has 4 rows'),
        ({"z": np.ones(3, complex)}, DTypeError, '"z", which is complex128'),
    ],
)
def test_what_parquet_cannot_hold(folder, device, contents, error, cause):
    with pytest.raises(error, match=f"x.parquet.*{cause}"):
        tw.write(folder / "x.parquet", contents, device=device)
    assert not list(folder.iterdir())
