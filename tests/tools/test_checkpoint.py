import io
import json
import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import safetensors.numpy

import pullback as pb
from pullback import nn

FIXTURE = Path(__file__).with_name("version_1.safetensors")


def sample():
    """What the fixture holds."""
    return {
        "model": {"0.weight": np.arange(6, dtype=np.float32).reshape(2, 3).T, "on": np.array(True)},
        "optimizer": {"state": {0: {"step": np.array(3.0)}}, "groups": [{"betas": (0.9, 0.999)}]},
        "odd": [None, True, -(2**70), float("inf"), "naïve\n", (), {}, np.zeros((0, 2), np.uint8)],
        "complex": np.array([1 + 2j, -3j]),
        "a/b": np.array([1], ">i4"),
        "a": {"b": np.array([2], np.float16)},
    }


def assert_same(loaded, original):
    def check(got, wanted):
        if isinstance(wanted, np.ndarray):
            native = wanted.astype(wanted.dtype.newbyteorder("="))
            np.testing.assert_array_equal(got.numpy(), native, strict=True)
        else:
            assert got == wanted and type(got) is type(wanted)

    assert pb.core.tree.flatten(loaded)[1] == pb.core.tree.flatten(original)[1]
    pb.tree_map(check, loaded, original)


@pytest.fixture
def path(tmp_path):
    return tmp_path / "state.safetensors"


def write_raw(path, header, data=b""):
    text = json.dumps(header).encode()
    path.write_bytes(len(text).to_bytes(8, "little") + text + data)


@pytest.mark.parametrize("state", [sample(), np.array(2j), {"__metadata__": np.ones(1)}, {}, 3])
def test_a_tree_comes_back_as_it_was(path, state):
    pb.save(state, path)
    assert_same(pb.load(path), state)


def test_version_1_still_loads():
    assert_same(pb.load(FIXTURE), sample())


def test_a_plain_state_dict_is_an_ordinary_file(path):
    model = nn.Linear(3, 2)
    pb.save(model.state_dict(), path)
    arrays = safetensors.numpy.load_file(path)
    assert set(arrays) == {"weight", "bias"}
    np.testing.assert_array_equal(arrays["weight"], model.weight.numpy())


def test_bfloat16_is_widened_exactly(path):
    header = {"w": {"dtype": "BF16", "shape": [3], "data_offsets": [0, 6]}}
    write_raw(path, header, np.array([0x3F80, 0xC020, 0x7F80], "<u2").tobytes())
    assert_same(pb.load(path), {"w": np.array([1, -2.5, np.inf], np.float32)})
    kept = pb.load(path, keep_bfloat16=True)["w"]
    assert (kept.dtype, kept.tolist()) == (pb.bfloat16, [1, -2.5, np.inf])


def test_saved_bfloat16_keeps_its_bits(path):
    every = np.arange(1 << 16, dtype=np.uint16).view(pb.bfloat16).reshape(256, 256).T
    pb.save({"w": pb.asarray(every), "number": pb.bfloat16(1.5)}, path)
    state = pb.load(path)
    assert (state["w"].dtype, state["number"]) == (pb.bfloat16, 1.5)
    assert state["w"].tobytes() == every.tobytes()


@pytest.mark.parametrize(
    ("metadata", "message"),
    [
        ({"pullback.version": "2", "pullback.tree": "0"}, "format '2'.*newer"),
        ({"pullback.version": "1"}, "lacks 'pullback.tree'"),
        ({"pullback.version": "1", "pullback.tree": '{"tensor": "w"}'}, "lacks 'w'"),
        ({"pullback.version": "1", "pullback.tree": '{"code": 1}'}, "unknown kind"),
        ({"pullback.version": "1", "pullback.tree": "[" * 100_000}, "cannot be read"),
    ],
    ids=lambda x: x if isinstance(x, str) else "",
)
def test_a_file_that_cannot_be_understood_is_named(path, metadata, message):
    write_raw(path, {"__metadata__": metadata})
    with pytest.raises(pb.CheckpointError, match=f"state.safetensors.*{message}"):
        pb.load(path)


def test_damage_never_gives_another_error(path):
    content, rng = FIXTURE.read_bytes(), np.random.default_rng(0)
    for length in range(0, len(content), 7):
        path.write_bytes(content[:length])
        with pytest.raises(pb.CheckpointError, match="cut short"):
            pb.load(path)
    refused = 0
    for _ in range(1000):
        damaged = bytearray(content)
        damaged[rng.integers(len(content))] = rng.choice(list(b'0129-[]{}",:\\ aF\x00\xff'))
        path.write_bytes(damaged)
        try:
            pb.load(path)
        except pb.CheckpointError:
            refused += 1
    assert refused > 500


@pytest.mark.parametrize("state", [{"f": [print]}, {"f": np.array(["text"])}, {"f": {(1,): 1}}])
def test_what_cannot_be_saved_is_named_and_the_old_file_stays(path, state):
    pb.save(1, path)
    with pytest.raises(TypeError, match="'f"):
        pb.save(state, path)
    assert pb.load(path) == 1


@pytest.mark.skipif(sys.platform == "win32", reason="needs resource limits")
@pytest.mark.parametrize("handler", ["SIG_IGN", "SIG_DFL"], ids=["full disk", "killed"])
def test_a_write_that_is_cut_short_leaves_the_old_file(path, handler):
    pb.save({"epoch": 1}, path)
    script = (
        "import resource, signal, sys, pullback as pb; pb.save;"
        f"signal.signal(signal.SIGXFSZ, signal.{handler});"
        "resource.setrlimit(resource.RLIMIT_CORE, (0, 0));"
        "resource.setrlimit(resource.RLIMIT_FSIZE, (4096, 4096));"
        "pb.save(pb.ones(10_000), sys.argv[1])"
    )
    result = subprocess.run([sys.executable, "-c", script, path], capture_output=True, text=True)
    assert result.returncode != 0
    assert pb.load(path) == {"epoch": 1}
    if handler == "SIG_IGN":
        assert f"File too large: '{path}'" in result.stderr
        assert os.listdir(path.parent) == [path.name]


@pytest.mark.skipif(sys.platform == "win32", reason="needs links and modes")
def test_saving_keeps_links_and_permissions(path):
    pb.save(1, path)
    path.chmod(0o640)
    link = path.with_name("latest")
    link.symlink_to(path)
    pb.save(2, link)
    assert (link.is_symlink(), pb.load(path), path.stat().st_mode & 0o777) == (True, 2, 0o640)


def test_a_run_resumed_in_mid_epoch_ends_with_the_same_bits(path):
    def train(seed, stop=None):
        pb.manual_seed(seed)
        rng = np.random.default_rng(0)
        model = nn.Sequential(nn.Linear(3, 8), nn.BatchNorm1d(8), nn.Dropout(), nn.Linear(8, 1))
        optimizer = pb.optim.AdamW(model.parameters())
        schedule = pb.optim.lr_scheduler.CosineAnnealingLR(optimizer, 9)
        loader = pb.data.DataLoader((rng.random((12, 3)), rng.random((12, 1))), 4, shuffle=True)
        parts = [model, optimizer, schedule, loader, pb.random]
        for part, state in zip(parts, pb.load(path) if path.exists() else ()):
            part.load_state_dict(state)

        @pb.jit
        def step(x, y):
            optimizer.zero_grad()
            ((model(x) - y) ** 2).mean().backward()
            optimizer.step()
            schedule.step()

        while schedule.last_epoch < 9:
            for batch in loader:
                step(*batch)
                if schedule.last_epoch == stop:
                    return pb.save(parts, path)
        return pb.tree_map(pb.Tensor.tolist, model.state_dict())

    expected = train(0)
    train(0, stop=4)
    assert train(1) == expected


@pytest.mark.peers
def test_files_pass_to_and_from_pytorch(path):
    torch = pytest.importorskip("torch")
    from safetensors.torch import load_file, save_file

    ours, theirs = nn.Linear(3, 2), torch.nn.Linear(3, 2)
    pb.save(ours.state_dict(), path)
    theirs.load_state_dict(load_file(path))
    assert theirs.weight.tolist() == ours.weight.tolist()
    for dtype in (torch.float16, torch.bfloat16):
        save_file(theirs.to(dtype).state_dict(), path)
        ours.load_state_dict(pb.load(path))
        assert (ours.weight.tolist(), ours.weight.dtype) == (theirs.weight.tolist(), np.float32)
    pb.save(pb.load(path, keep_bfloat16=True), path)
    weight = load_file(path)["weight"]
    assert weight.dtype == torch.bfloat16 and torch.equal(weight, theirs.weight)


def test_an_open_file_is_written_and_read_from_where_it_stands():
    file = io.BytesIO()
    file.write(b"start")
    pb.save(sample(), file)
    file.seek(5)
    assert_same(pb.load(file), sample())


@pytest.mark.skipif(sys.platform == "win32", reason="needs named pipes")
def test_a_named_pipe_is_not_replaced(path):
    os.mkfifo(path)
    with pytest.raises(OSError, match="pipe or a device"):
        pb.save(1, path)
    assert path.is_fifo() and os.listdir(path.parent) == [path.name]


def sharded(folder, **places):
    """Two shards and their index. The first has a tied weight."""
    folder.mkdir(exist_ok=True)
    first, second = (f"model-0000{i}-of-00002.safetensors" for i in (1, 2))
    safetensors.numpy.save_file({"a": np.ones(2)}, folder / first, {"head": "a", "note": "text"})
    safetensors.numpy.save_file({"b": np.zeros(1)}, folder / second)
    index = folder / "model.safetensors.index.json"
    index.write_text(json.dumps({"weight_map": {"a": first, "b": second, **places}}))
    return index


def test_shards_load_by_their_index_or_their_folder(tmp_path):
    for source in (sharded(tmp_path), tmp_path):
        state = pb.load(source)
        assert_same(state, {"a": np.ones(2), "b": np.zeros(1), "head": np.ones(2)})
        assert state["head"] is state["a"]
    sharded(tmp_path).unlink()
    with pytest.raises(pb.CheckpointError, match="lacks their"):
        pb.load(tmp_path)


@pytest.mark.parametrize(
    ("shard", "message"),
    [
        ("../state.safetensors", "outside"),
        ("{path}", "outside"),
        ("gone.safetensors", "missing"),
        ("model-00001-of-00002.safetensors", "lacks 'c'"),
        ("model.safetensors.index.json", "index"),
    ],
)
def test_a_wrong_index_is_named(path, shard, message):
    pb.save({"c": np.ones(1)}, path)
    with pytest.raises(pb.CheckpointError, match=message):
        pb.load(sharded(path.parent / "model", c=shard.format(path=path)))


@pytest.mark.peers
def test_tied_weights_and_the_lines_that_convert_a_pickle(path):
    torch = pytest.importorskip("torch")
    from safetensors.torch import save_model

    theirs, ours = (x.Sequential(x.Embedding(4, 2), x.Linear(2, 4)) for x in (torch.nn, nn))
    theirs[1].weight, ours[1].weight = theirs[0].weight, ours[0].weight
    save_model(theirs, path)
    ours.load_state_dict(pb.load(path))
    assert ours[1].weight.tolist() == theirs[0].weight.tolist()
    path.unlink()
    torch.save(theirs.state_dict(), path.with_suffix(".bin"))
    with pytest.raises(pb.CheckpointError, match="pickle") as caught:
        pb.load(path.parent)
    exec("\n".join(line.strip() for line in str(caught.value).splitlines()[-2:]), {})
    assert pb.load(path)["1.weight"].tolist() == theirs[0].weight.tolist()
