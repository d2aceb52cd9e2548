"""Values from closed forms: half precision, resampling, sequence losses and starting values."""

import itertools
import math

import numpy as np
import pytest

import pullback as pb
from pullback import nn
from pullback.nn import functional as F

RUNS = pytest.mark.parametrize("run", [lambda f: f, pb.jit], ids=["eager", "compiled"])


def half(values):
    return pb.Tensor(np.asarray(values, np.float16), requires_grad=True)


@RUNS
def test_half_precision_computes_in_float32(run):
    def results(logits, vector):
        vector.grad = vector.detach()
        norm = nn.utils.clip_grad_norm_([vector], 1.0)
        loss = F.cross_entropy(logits, [3])
        return loss, F.log_softmax(logits, -1)[0, 0], F.normalize(vector, dim=0), vector.grad, norm

    loss, log, unit, clipped, norm = run(results)(half(np.zeros((1, 70_000))), half([300, 400]))
    assert [x.dtype for x in (loss, log, unit, clipped)] == [np.float16] * 4
    assert [loss.item(), -log.item(), norm.item()] == pytest.approx([11.156, 11.156, 500], rel=1e-3)
    assert [*unit.tolist(), *clipped.tolist()] == pytest.approx([0.6, 0.8] * 2, rel=1e-3)


@pytest.mark.parametrize(
    ("function", "values", "wanted"),
    [
        (lambda x: F.mse_loss(x, 0.0), [300, 0], 45_000),
        (lambda x: F.softmax(x, 0)[0], np.zeros(70_000), 1 / 70_000),
        (lambda x: F.nll_loss(x, np.zeros(70_000, int)), -np.ones((70_000, 1)), 1),
        (lambda x: F.cosine_similarity(x, x, 0), [300, 400], 1),
        (lambda x: F.pairwise_distance(x, 0 * x), [300, 400], 500),
        (lambda x: F.rms_norm(x, 2)[0], [1e-3, 1e-3], 1e-3 / math.sqrt(1e-6 + 2**-23)),
        (lambda x: F.instance_norm(x)[0, 0, 1], [[[300, 900]]], 1),
        (lambda x: F.local_response_norm(x, 1, 1.0, 0.5)[0, 0, 0], [[[300]]], 1),
        (lambda x: F.avg_pool1d(x, 2)[0, 0], [[60_000, 60_000]], 60_000),
    ],
)
def test_no_half_overflows_on_the_way(function, values, wanted):
    result = function(x := half(values))
    assert (result.dtype, result.item()) == (np.float16, pytest.approx(wanted, rel=3e-3))
    result.backward()
    assert pb.isfinite(x.grad).all()


def test_nearest_leaves_a_small_image_that_keeps_or_doubles_its_size_in_step():
    assert F.interpolate([[[[1, 2]]]], scale_factor=1.3).tolist() == [[[[1, 2]]]]
    image = np.arange(25).reshape(1, 1, 5, 5)
    assert (F.interpolate(image, scale_factor=2.1) == image.repeat(2, 2).repeat(2, 3)).all()


def test_antialiasing_averages_what_a_pixel_covers():
    row = np.array([[[[0.0, 0, 8, 0, 0, 0, 0, 0]]]])
    smooth = F.interpolate(row, (1, 2), mode="bilinear", antialias=True)
    assert smooth.ravel().tolist() == pytest.approx([8 * 7 / 28, 8 * 1 / 28])


def test_the_identity_grid_reads_each_pixel_and_fold_counts_the_patches():
    image = np.sin(np.arange(24.0)).reshape(1, 2, 3, 4)
    grid = F.affine_grid(np.eye(2, 3)[None], image.shape)
    for mode in ("nearest", "bilinear", "bicubic"):
        np.testing.assert_allclose(F.grid_sample(image, grid, mode), image, atol=1e-12)
    counts = np.outer([1, 2, 1], [1, 2, 2, 1])
    np.testing.assert_allclose(F.fold(F.unfold(image, 2), (3, 4), 2), image * counts)


def test_ctc_sums_over_all_alignments():
    logs = F.log_softmax(np.sin(np.arange(12.0)).reshape(4, 3), -1).numpy()
    for labels in ([], [2], [1, 1], [1, 2, 1]):
        total = sum(
            math.exp(logs[range(4), path].sum())
            for path in itertools.product(range(3), repeat=4)
            if [label for label, _ in itertools.groupby(path) if label] == labels
        )
        loss = F.ctc_loss(logs, labels, 4, len(labels), reduction="sum")
        assert loss.item() == pytest.approx(-math.log(total))
    impossible = pb.value_and_grad(lambda x: F.ctc_loss(x, [1] * 3, 4, 3, zero_infinity=True))(logs)
    assert impossible[0] == 0 and not impossible[1].any()


def test_an_embedding_shortens_rows_and_scales_gradients():
    layer = nn.Embedding.from_pretrained(
        [[3.0, 4], [6, 8], [0.3, 0.4]], freeze=False, max_norm=1, scale_grad_by_freq=True
    )
    layer([0, 2, 0]).sum().backward()
    np.testing.assert_allclose(layer.weight.numpy(), [[0.6, 0.8], [6, 8], [0.3, 0.4]], 1e-6)
    assert layer.weight.grad[:, 0].tolist() == [1, 0, 1]


@pytest.mark.slow
def test_compiled_warping_and_renormalizing_equal_eager():
    def history(run):
        pb.manual_seed(0)
        table = nn.Embedding(4, 6, max_norm=1.5, scale_grad_by_freq=True).double()

        def step(index):
            rows = table(index)
            grid = F.affine_grid(rows[:1].reshape(1, 2, 3), (1, 1, 3, 7))
            warped = F.grid_sample(rows[None, None], grid, padding_mode="reflection")
            small = F.interpolate(warped, (2, 2), mode="bicubic", antialias=True)
            pb.sin(small + F.gumbel_softmax(small, hard=True)).sum().backward()

        step = run(step)
        step(np.array([0, 2, 0])), step(np.array([1, 2, 2]))
        return pb.stack([table.weight.detach(), table.weight.grad]).numpy()

    np.testing.assert_allclose(history(pb.jit), history(lambda f: f), atol=1e-12)


def test_weights_and_the_older_reductions_of_losses():
    assert F.mse_loss([1.0, 2], [0.0, 0], weight=[3, 1]).item() == 7 / 4
    assert F.l1_loss([1.0, 2], [0.0, 0], size_average=False).item() == 3
    assert nn.MSELoss(reduce=False)([1.0, 2], [0.0, 0]).tolist() == [1, 4]


def test_alpha_dropout_keeps_the_moments_and_a_hard_draw_is_one_hot():
    pb.manual_seed(0)
    x = F.alpha_dropout(pb.random.normal(size=40_000), 0.3, training=True)
    assert (x.mean().item(), x.std().item()) == pytest.approx((0, 1), abs=0.02)
    draws = F.gumbel_softmax(np.log([[0.2], [0.8]]) * np.ones(5000), hard=True, dim=0)
    assert set(draws.ravel().tolist()) == {0, 1}
    assert draws.mean(1).tolist() == pytest.approx([0.2, 0.8], abs=0.02)


@pytest.mark.parametrize(
    "name", [x for x in nn.init.__all__ if x.endswith(("uniform_", "normal_", "gonal_", "sparse_"))]
)
def test_starting_values_come_from_the_given_generator(name):
    def draw():
        extra = [0.5] * (name == "sparse_")
        return getattr(nn.init, name)(pb.zeros((4, 3)), *extra, generator=pb.Generator(1)).tolist()

    before = pb.random.state_dict()["draws"].item()
    assert draw() == draw() and np.any(draw())
    assert pb.random.state_dict()["draws"].item() == before


def test_dirac_passes_channels_on_and_sparse_zeroes_a_share_of_each_column():
    x, weight = np.sin(np.arange(20.0)).reshape(4, 5), pb.zeros((4, 2, 3))
    np.testing.assert_allclose(F.conv1d(x, nn.init.dirac_(weight, 2), padding=1, groups=2), x)
    assert (nn.init.sparse_(pb.zeros((10, 3)), 0.25) == 0).sum(0).tolist() == [3] * 3
