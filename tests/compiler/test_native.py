"""What the back end promises beyond right numbers: fusion, memory, targets and threads."""

import os
import signal
import subprocess
import sys
import threading
from pathlib import Path

import numpy as np
import pytest

import pullback as pb
from pullback import nn
from pullback.compiler.cpu import processor, runtime
from pullback.compiler.cpu.codegen import module_source
from pullback.compiler.program import Program
from pullback.compiler.stages import plan
from pullback.transforms.tracing import trace
from support.compiler_modes import guard_pages, small_machine, threads

rng = np.random.default_rng(0)


def graph_of(f, *arrays):
    return trace(f, arrays)[0].graph


def kinds(f, *arrays):
    return [kernel.kind for kernel in Program(graph_of(f, *arrays)).kernels()]


def network_gradient(x, w1, w2, labels):
    def loss(weights):
        hidden = pb.tanh(nn.functional.conv1d(x, weights[0], padding=1)).mean(axis=2)
        return nn.functional.cross_entropy(pb.special.erf(hidden) @ weights[1], labels)

    return pb.grad(loss)([w1, w2])


def network_inputs(rows, dtype=np.float32):
    shapes = [(rows, 5, 30), (21, 5, 3), (21, 7)]
    return [*(rng.normal(size=shape).astype(dtype) for shape in shapes), rng.integers(0, 7, rows)]


def test_a_chain_fuses_with_its_reduction():
    assert kinds(lambda x: pb.sum(pb.tanh(x * 2 + 1) ** 2), np.ones(1000)) == ["reduce"]


def test_bias_and_activation_fuse_into_the_product():
    arrays = np.ones((30, 20)), np.ones((20, 32)), np.ones(32)
    assert kinds(lambda x, w, b: pb.relu(x @ w + b), *arrays) == ["matmul"]


def test_dead_repeated_and_constant_work_goes():
    def f(x):
        pb.log(x)
        return pb.exp(x) + pb.exp(x) * (pb.asarray(2.0) * 3)

    names = [eq.primitive.name for eq in Program(graph_of(f, np.ones(5))).graph.equations]
    assert names == ["exp", "multiply", "add"]


def test_the_gradient_of_a_stencil_needs_no_temporaries():
    f = pb.grad(lambda x: pb.sum((x[2:] - 2 * x[1:-1] + x[:-2]) ** 2))
    assert Program(graph_of(f, np.ones(100_000))).arena_bytes < 1000


def test_temporaries_share_the_arena():
    def f(x, w):
        for _ in range(30):
            x = pb.tanh(x @ w)
        return x

    x = np.ones((64, 300))
    assert Program(graph_of(f, x, np.ones((300, 300)))).arena_bytes < 8 * x.nbytes


def test_equal_kernels_compile_once():
    def repeated(times):
        def f(x):
            for _ in range(times):
                x = pb.tanh(x @ x)
            return x

        return set(plan(graph_of(f, np.ones((20, 20))), {}, processor.host())[2].kernels)

    assert repeated(50) == repeated(2)


@pytest.mark.parametrize("rows", [4000, 4001])
def test_a_tall_network_runs_in_tiles_and_little_memory(rows):
    inputs = network_inputs(rows, np.float64)
    program = Program(graph_of(network_gradient, *inputs))
    assert program.arena_bytes < rows * 21 * 30 * 8 / 4
    for got, wanted in zip(program(*inputs), network_gradient(*map(pb.asarray, inputs))):
        np.testing.assert_allclose(got, wanted, atol=1e-12)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize(
    "shape", [(1, 1, 1), (7, 9, 11), (65, 33, 130), (5, 9000, 20), (150, 2500, 170)]
)
def test_products_of_ragged_and_deep_shapes(shape, dtype):
    m, k, n = shape
    a, b = (rng.integers(-3, 4, size).astype(dtype) for size in ((m, k), (k, n)))
    with guard_pages():
        both = pb.jit(lambda a, b, at, bt: (a @ b, at.T @ b, a @ bt.T, at.T @ bt.T))
        for got in both(a, b, a.T.copy(), b.T.copy()):
            np.testing.assert_array_equal(got, a @ b)


def test_any_thread_count_gives_the_same_bits():
    inputs = network_inputs(600)
    with small_machine():
        program = Program(graph_of(network_gradient, *inputs))
    results = set()
    for count in (1, 2, 3, 7):
        with threads(count):
            results.update(b"".join(y.tobytes() for y in program(*inputs)) for _ in range(5))
    assert len(results) == 1


def test_twenty_threads_share_one_program():
    inputs = [network_inputs(200) for _ in range(20)]
    program = Program(graph_of(network_gradient, *inputs[0]))
    wanted, got = [program(*own)[0].tobytes() for own in inputs], [set() for _ in inputs]

    def work(i):
        got[i].update(program(*inputs[i])[0].tobytes() for _ in range(20))

    workers = [threading.Thread(target=work, args=(i,)) for i in range(20)]
    for action in (threading.Thread.start, threading.Thread.join):
        list(map(action, workers))
    assert got == [{own} for own in wanted]


def test_state_is_untouched_when_an_index_is_out_of_range():
    state, table = np.zeros(100), np.arange(3.0)
    program = Program(
        graph_of(lambda s, t, i: (s + 1, t[i]), state, table, np.zeros(9, int)), {0: 0}
    )
    with pytest.raises(IndexError, match="index 5 is out of bounds for size 3"):
        program(state, table, np.full(9, 5))
    assert not state.any()
    program(state, table, np.full(9, -1))
    assert (state == 1).all()


def test_state_that_is_swapped_or_shifted_reads_the_old_values():
    a, b, c = np.arange(50.0), np.ones(50), np.arange(50.0)
    f = lambda a, b, c: (b, a, pb.concatenate([c[-1:], c[:-1]]))  # noqa: E731
    Program(graph_of(f, a, b, c), {0: 0, 1: 1, 2: 2})(a, b, c)
    np.testing.assert_array_equal(
        [a, b, c], [np.ones(50), np.arange(50), np.roll(np.arange(50), 1)]
    )


def test_a_signal_stops_a_long_loop_and_leaves_state_whole():
    state = pb.Tensor(np.zeros(10))

    @pb.jit
    def spin(limit):
        state.add_(1)
        state.add_(pb.while_loop(lambda x: x < limit, lambda x: x + 1, 0.0))

    spin(3.0)
    before = signal.signal(signal.SIGALRM, signal.default_int_handler)
    try:
        with pytest.raises(KeyboardInterrupt):
            signal.setitimer(signal.ITIMER_REAL, 0.1)
            spin(np.inf)
    finally:
        signal.signal(signal.SIGALRM, before)
    assert state.tolist() == [4.0] * 10


def test_a_failed_allocation_is_a_memory_error():
    huge = pb.jit(lambda x: pb.cumsum(pb.broadcast_to(x, (1 << 55,)))[-1])
    with pytest.raises(MemoryError):
        huge(np.ones(1))


@pytest.mark.slow
def test_positions_past_two_to_the_31():
    x = np.zeros(2**31 + 100, np.uint8)
    x[-3] = 7
    got = pb.jit(lambda x, i: (x.max(), x.argmax(), x[i], x[-5:]))(x, np.array(2**31 + 97))
    assert [y.tolist() for y in got] == [7, 2**31 + 97, 7, [0, 0, 7, 0, 0]]


@pytest.mark.parametrize(
    ("cpu", "instruction"),
    [
        (processor.aarch64(), "fmla"),
        (processor.x86("x86-64-v4", "+avx512f,+avx512vl,+avx512dq,+avx512bw"), "zmm31"),
        (processor.x86("x86-64-v3", "+avx2,+fma"), "vfmadd231ps"),
    ],
    ids=["neon", "avx512", "avx2"],
)
def test_every_instruction_set_compiles(cpu, instruction):
    def f(x, *rest):
        return (
            network_gradient(x, *rest),
            pb.sin(x) + pb.log(x),
            x.argmax(1),
            x[0].T @ x[:, 0].T[:5],
        )

    kernels = plan(graph_of(f, *network_inputs(600)), {}, cpu)[2].kernels
    assert instruction in cpu.assembly(module_source(set(kernels), cpu)[0])
    assert "worker" in cpu.assembly(runtime.source(cpu))


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("length", [17, 18, 19, 65])
@pytest.mark.parametrize("step", [1, 3])
def test_lanes_past_the_end_of_a_row_add_nothing_to_its_sum(dtype, length, step):
    def sums(x, y):
        x, y = x[:, ::step], y[:, ::step]
        terms = x / y, x * x / (x + y), -(x / y) * y, np.fmod(x, y), x % y, np.log(x), x**-y
        return [term.sum(1) for term in terms]

    x, y = rng.uniform(1, 2, (2, 32, length * step)).astype(dtype)
    for i, wanted in enumerate(sums(x, y)):  # one at a time, or they would share their loads
        got = pb.jit(lambda x, y, i=i: sums(x, y)[i])(x, y)
        np.testing.assert_allclose(got, wanted, rtol=1e-5)


def python(*arguments, **environment):
    environment = {**os.environ, **environment}
    done = subprocess.run(
        [sys.executable, *arguments], env=environment, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout.strip()


@pytest.mark.slow
@pytest.mark.parametrize("level", [pytest.param("sse2", marks=pytest.mark.long), "avx2"])
def test_lesser_instruction_sets_run(level):
    if level == "avx2" and processor.host().vector_bytes <= 32:
        pytest.skip("AVX2 is no lesser set on this processor")
    variables = {"PULLBACK_CPU": level, "PYTHONPATH": str(Path(__file__).parents[1])}
    assert python("-m", "fuzz.fuzzer", "540", "60", **variables).startswith("60 passed")


@pytest.mark.slow
def test_the_widest_vectors_run_on_any_processor():
    """LLVM splits them, so AVX-512's tiles and tails are run wherever the tests are."""
    import dataclasses
    from unittest import mock

    from fuzz import fuzzer
    from pullback.compiler import program

    if processor.host().vector_bytes == 64:
        pytest.skip("every other test runs them on this processor")
    wide = dataclasses.replace(processor.host(), vector_bytes=64, registers=32)
    with mock.patch.object(program, "host", lambda: wide):
        for seed in range(740, 800):
            fuzzer.check(seed)


def test_thread_count_follows_the_environment():
    script = "import pullback as pb; print(pb.get_num_threads())"
    assert python("-c", script, OMP_NUM_THREADS="3") == "3"
    with pytest.raises(ValueError, match="from 1"):
        pb.set_num_threads(0)


@pytest.mark.skipif(not Path("/proc/self/task").exists(), reason="reads Linux's thread states")
def test_an_idle_pool_sleeps_and_a_fork_gets_its_own():
    script = """
import os, pathlib, time
import numpy as np, pullback as pb
pb.set_num_threads(3)
f, x = pb.jit(lambda x: pb.tanh(x).sum()), np.ones(1 << 20)
wanted = f(x)
def running():
    states = pathlib.Path("/proc/self/task").glob("*/stat")
    return sum(state.read_text().split()[2] == "R" for state in states)
assert any(time.sleep(0.05) or running() == 1 for _ in range(200))
if not (child := os.fork()):
    os._exit(int(f(x) != wanted))
print(os.waitpid(child, 0)[1])
"""
    assert python("-W", "ignore", "-c", script) == "0"


def test_a_scalar_choice_reads_nothing_past_its_operand():
    x, y = np.arange(8.0), np.arange(8.0)
    with guard_pages():
        assert pb.jit(lambda x, y: pb.sum(pb.where(x < 3, 0, y)))(x, y) == 25


def test_tiles_leave_complex_sums_to_numpy():
    def f(x, w):
        return pb.sum(pb.tanh(x @ w) @ w * 1j, axis=0)

    x, w = rng.normal(size=(64, 9)), rng.normal(size=(9, 9))
    with small_machine():
        np.testing.assert_allclose(pb.jit(f)(x, w), (np.tanh(x @ w) @ w * 1j).sum(axis=0))


@pytest.mark.parametrize(
    "rows", [lambda: pb.zeros(32, dtype=int), lambda: pb.broadcast_to(0, (32,))]
)
def test_an_index_that_is_known_to_repeat_adds_every_gradient(rows):
    weights = np.arange(1.0, 33)
    slope = pb.jit(pb.grad(lambda x: pb.sum(x[rows()] * weights)))
    assert slope(np.ones(3)).tolist() == [528, 0, 0]


@pytest.mark.parametrize("dtype", [">i4", ">f8"])
def test_another_byte_order_keeps_its_numbers(dtype):
    got = pb.jit(lambda x: x.astype(dtype)[::-1])(np.arange(20.0))
    assert got.tolist() == list(range(19, -1, -1))


def test_a_nested_loop_may_ignore_what_it_scans():
    def f(x):
        def inner(carry, y):
            return pb.concatenate([carry * 2, y[None]])[:3], None

        sines = pb.sin(x)
        return pb.scan(lambda carry, _: (pb.scan(inner, carry, sines)[0], None), x[:3], x)[0]

    assert pb.jit(f)(np.arange(5.0)).tolist() == [0, 2**25, 2**26]


def test_work_that_joined_a_dead_product_still_runs():
    def f(x, b):
        y = x @ x + b
        return pb.concatenate([y, y * y, b * 2])[32:]

    assert (pb.jit(f)(np.ones((16, 16)), np.full((16, 16), 3.0)) == 6).all()


def test_a_tile_needs_no_product():
    def f(x, z):
        windows = pb.sliding_window_view(x * 2, 3, axis=1)
        return windows[:, 0, 0] + windows[:, 5, 1] + z.max()

    assert (pb.jit(f)(np.ones((1024, 512)), np.ones(400_000)) == 5).all()


def test_constants_keep_their_sign_and_small_powers_their_range():
    f = pb.jit(lambda x: (pb.copysign(x, np.nan), pb.copysign(x, -np.nan), (x * 1e20) ** -2))
    plus, minus, tiny = f(np.ones(9, np.float32))
    assert (plus[0], minus[0]) == (1, -1) and tiny[0] == pytest.approx(1e-40, rel=1e-4, abs=0)


@pytest.mark.parametrize("length", [2, 3, 4, 5, 6])
def test_short_running_sums_of_many_rows(length):
    got = pb.jit(lambda x: pb.cumsum(x, axis=1))(np.ones((2000, length)))
    assert (got == np.arange(1, length + 1)).all()


def test_a_deep_product_adds_its_blocks_up_in_one_place(monkeypatch):
    # With this panel, 600 terms are several blocks on any processor.
    monkeypatch.setattr(processor, "_CACHES", processor.host().caches._replace(panel=8 << 10))
    a, b = rng.integers(-3, 4, (2, 600, 600)).astype(np.float32)
    program = Program(graph_of(lambda a, b: pb.sum(pb.abs(pb.tile(a, (4, 1)) @ b) > 9, 0), a, b))
    assert [x.kind for x in program.kernels()].count("matmul") > 1
    assert program.arena_bytes < 2.5 * 4 * a.nbytes  # the tiled operand, and one result
    np.testing.assert_array_equal(program(a, b)[0], 4 * np.sum(np.abs(a @ b) > 9, 0))


@pytest.mark.parametrize("move", [np.transpose, np.flip, lambda y: np.roll(y, 1), np.copy])
def test_a_result_replaces_its_operand_only_point_for_point(move):
    def f(x):
        return (move(x @ x) + 1) @ x

    x = rng.integers(-2, 3, (80, 80)).astype(np.float64)
    np.testing.assert_array_equal(pb.jit(f)(x), f(x))


def test_a_long_op_that_straight_code_repeats_is_written_once():
    def powers(*exponents):
        return [(0.9**x, x**1.7, (x + 1) ** x) for x in exponents]

    xs = [np.array(x) for x in np.linspace(0.5, 20, 12)]
    _, _, schedule = plan(graph_of(powers, *xs), {}, processor.host())
    assert module_source(schedule.kernels, processor.host())[0].count("define internal") == 3
    np.testing.assert_allclose(pb.jit(powers)(*xs), powers(*xs), rtol=1e-15)


def test_a_compiled_gelu_does_not_wait_for_scipy_to_be_imported():
    script = (
        "import sys, pullback as pb; pb.jit(pb.nn.functional.gelu)(pb.ones(3, 'float32'));"
        "sys.exit('scipy.special' in sys.modules)"
    )
    assert subprocess.run([sys.executable, "-c", script]).returncode == 0


@pytest.mark.parametrize("length", [1024, 1024 - 3])
def test_many_planes_that_share_a_cache_set(length):
    planes = rng.integers(-9, 9, (12, 1024)).astype(np.float32)
    got = pb.jit(lambda x: sum(i * x[i, :length] for i in range(12)))(planes)
    np.testing.assert_array_equal(got, np.arange(12) @ planes[:, :length])


def test_fetching_the_next_band_of_a_strided_operand_touches_nothing_beyond_it():
    shapes = (128, 130, 3, 3), (16, 128, 2, 2)
    weight, x = (rng.integers(-3, 4, shape).astype(np.float32) for shape in shapes)
    with guard_pages():
        got = pb.jit(lambda x, w: nn.functional.conv_transpose2d(x, w, padding=1))(x, weight)
    for i, j in np.ndindex(2, 2):
        taps = weight[:, :, [i + 1, i]][..., [j + 1, j]]
        np.testing.assert_array_equal(got[:, :, i, j], np.einsum("ncxy,coxy->no", x, taps))


@pytest.mark.parametrize("shape", [(17, 16_001), (1027, 259), (512, 512), (3, 301, 333)])
def test_a_large_matrix_is_read_in_streams_either_way_round(shape):
    matrix = rng.integers(-3, 4, shape).astype(np.float32)
    left, right = (rng.integers(-3, 4, n).astype(np.float32) for n in shape[-2:])
    for f in (
        lambda m, u, v: u @ m,
        lambda m, u, v: m @ v,
        lambda m, u, v: np.max(m - u[:, None], axis=-2),
        lambda m, u, v: np.min(m * v, axis=-1),
    ):
        with guard_pages():
            got = pb.jit(f)(matrix, left, right)
        np.testing.assert_array_equal(got, f(matrix, left, right))


def test_a_streamed_sum_may_replace_the_state_that_it_reads():
    matrix, state = rng.integers(-3, 4, (515, 515)).astype(np.float32), pb.ones(515, np.float32)
    pb.jit(lambda: state.copy_(pb.max(matrix * state, axis=0) + matrix @ state))()
    np.testing.assert_array_equal(state.numpy(), matrix.max(0) + matrix.sum(1))
    state = pb.full(515, 2, np.float32)
    pb.jit(lambda: state.copy_(pb.sum(matrix * state, axis=0)))()
    np.testing.assert_array_equal(state.numpy(), 2 * matrix.sum(0))
