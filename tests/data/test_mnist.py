import hashlib
import http.server
import threading
from types import SimpleNamespace

import numpy as np
import pytest

from pullback.data import load_mnist, mnist
from support.idx_files import NAMES, encode, small_set, write_set


def assert_holds(data, arrays):
    for got, expected in zip(data, arrays, strict=True):
        np.testing.assert_array_equal(got, expected)


def test_the_sample_is_the_start_of_mnist():
    data = load_mnist()
    assert [x.shape for x in data] == [(5000, 28, 28), (5000,), (1000, 28, 28), (1000,)]
    assert [x.dtype for x in data] == [np.uint8, np.int64] * 2
    assert data.train_labels[:10].tolist() == [5, 0, 4, 1, 9, 2, 1, 3, 1, 4]
    assert data.test_labels[:10].tolist() == [7, 2, 1, 0, 4, 1, 4, 9, 5, 9]


@pytest.mark.shared
def test_the_sample_matches_the_original_files(shared_data):
    sample, full = load_mnist(), load_mnist(shared_data / "mnist")
    assert [len(x) for x in full] == [60_000, 60_000, 10_000, 10_000]
    assert_holds(sample, [whole[: len(part)] for part, whole in zip(sample, full)])


@pytest.mark.parametrize("spelling", ["-idx", ".idx"])
@pytest.mark.parametrize("suffix", ["", ".gz"])
def test_a_folder_under_each_spelling(tmp_path, spelling, suffix):
    assert_holds(load_mnist(str(write_set(tmp_path, small_set(), spelling, suffix))), small_set())


def test_a_folder_named_like_a_file_is_passed_over(tmp_path):
    (tmp_path / NAMES[0]).mkdir()
    assert_holds(load_mnist(write_set(tmp_path, small_set(), ".idx")), small_set())


def test_missing_things_are_named(tmp_path):
    with pytest.raises(FileNotFoundError, match=r"minst is not a folder.*mnist, fashion-mnist"):
        load_mnist(tmp_path / "minst")
    (write_set(tmp_path, small_set()) / NAMES[3]).unlink()
    with pytest.raises(FileNotFoundError, match="no file t10k-labels-idx1-ubyte"):
        load_mnist(tmp_path)


@pytest.mark.parametrize(
    ("position", "array", "message"),
    [
        (0, np.zeros(50, np.uint8), "should hold images"),
        (0, np.zeros((50, 28, 28), np.float32), "should hold images as uint8"),
        (0, np.zeros((0, 28, 28), np.uint8), "should hold images"),
        (1, np.zeros((50, 28, 28), np.uint8), "one integer for each image"),
        (1, np.zeros(50, np.float32), "one integer for each image"),
        (1, np.zeros(49, np.uint8), "has 50 images, but .* has 49 labels"),
        (2, np.zeros((20, 14, 14), np.uint8), r"images of \(28, 28\), but .* of \(14, 14\)"),
        (3, np.full(20, -1, np.int8), "the label -1"),
    ],
)
def test_files_that_do_not_fit_are_named(tmp_path, position, array, message):
    (write_set(tmp_path, small_set()) / NAMES[position]).write_bytes(encode(array))
    with pytest.raises(ValueError, match=message) as caught:
        load_mnist(tmp_path)
    assert NAMES[position] in str(caught.value)


@pytest.fixture
def server(tmp_path, monkeypatch):
    """A web server on loopback, standing in for the mirrors of a small data set."""
    root, requests = tmp_path / "served", []

    class Handler(http.server.SimpleHTTPRequestHandler):
        def __init__(self, *args):
            super().__init__(*args, directory=root)

        def log_message(self, *args):
            pass

        def do_GET(self):
            requests.append(self.path)
            super().do_GET()

    with http.server.HTTPServer(("127.0.0.1", 0), Handler) as httpd:
        threading.Thread(target=httpd.serve_forever, args=(0.01,), daemon=True).start()
        address = f"http://127.0.0.1:{httpd.server_port}"
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        monkeypatch.setenv("PULLBACK_CACHE", str(tmp_path / "cache"))
        monkeypatch.delenv("PULLBACK_MIRROR", raising=False)
        files = write_set(root / "second", small_set(), suffix=".gz")
        sums = [hashlib.md5((files / f"{name}.gz").read_bytes()).hexdigest() for name in NAMES]
        download = mnist._Download((f"{address}/first/", f"{address}/second/"), tuple(sums))
        monkeypatch.setitem(mnist._DOWNLOADS, "fashion-mnist", download)
        cache = tmp_path / "cache" / "fashion-mnist"
        yield SimpleNamespace(root=root, address=address, requests=requests, cache=cache)
        httpd.shutdown()


def test_it_downloads_once_from_the_first_mirror_that_works(server):
    assert_holds(load_mnist("fashion-mnist"), small_set())
    assert server.requests == [f"/{m}/{name}.gz" for name in NAMES for m in ("first", "second")]
    server.requests.clear()
    assert_holds(load_mnist("fashion-mnist"), small_set())
    assert server.requests == []


def test_a_damaged_cached_file_is_fetched_again(server):
    load_mnist("fashion-mnist")
    (server.cache / f"{NAMES[1]}.gz").write_bytes(b"cut")
    server.requests.clear()
    assert_holds(load_mnist("fashion-mnist"), small_set())
    assert server.requests == [f"/first/{NAMES[1]}.gz", f"/second/{NAMES[1]}.gz"]


def test_a_wrong_download_is_refused_and_not_kept(server):
    write_set(server.root / "second", small_set(train=51), suffix=".gz")
    with pytest.raises(OSError, match=r"first/: 404.*second/: its checksum is wrong"):
        load_mnist("fashion-mnist")
    assert list(server.cache.iterdir()) == []


@pytest.mark.shared
def test_the_original_files_pass_the_published_checksums(server, shared_data, monkeypatch):
    (server.root / "mnist").symlink_to(shared_data / "mnist")
    monkeypatch.setenv("PULLBACK_MIRROR", server.address)
    assert len(load_mnist("mnist").train_labels) == 60_000
    assert server.requests == [f"/mnist/{name}.gz" for name in NAMES]


RENAMINGS = {
    "torchvision": lambda name: f"MNIST/raw/{name}",
    "upper case": lambda name: name.upper(),
    "emnist": lambda name: "emnist-letters-" + name.replace("t10k", "test"),
    "underscores": lambda name: name.replace("-", "_"),
    "train and test apart": lambda name: f"{name.split('-')[0].replace('t10k', 'Test')}/{name}",
    "each in a folder": lambda name: f"{name}/{name}",
}


@pytest.mark.parametrize("layout", RENAMINGS)
def test_a_folder_as_other_tools_leave_it(tmp_path, layout):
    for name, array in zip(NAMES, small_set()):
        (path := tmp_path / RENAMINGS[layout](name)).parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(encode(array))
        path.with_name(f"._{path.name}").write_bytes(b"notes")
    assert_holds(load_mnist(tmp_path), small_set())


def test_one_of_several_data_sets_is_named_by_its_prefix(tmp_path):
    for prefix, count in (("emnist-digits", 30), ("emnist-letters", 40)):
        for name, array in zip(NAMES, small_set(count)):
            (tmp_path / f"{prefix}-{name}").write_bytes(encode(array))
    with pytest.raises(ValueError, match=r"several data sets.*emnist-digits, .*emnist-letters"):
        load_mnist(tmp_path)
    assert_holds(load_mnist(tmp_path / "emnist-letters"), small_set(40))
