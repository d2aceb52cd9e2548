import numpy as np
import pytest
from numpy.testing import assert_allclose

import pullback as pb
from examples.beam import PENALTY, POISSON_RATIO, Beam, element_stiffness, main, stiffen


def test_a_solid_beam_bends_as_beam_theory_says():
    length, height = 80, 8
    bending = length**3 / (3 * height**3 / 12)
    shear = 1.2 * length * 2 * (1 + POISSON_RATIO) / height
    solid = Beam(length, height).compliance(np.ones(length * height))
    assert_allclose(solid, bending + shear, rtol=0.01)


def test_the_gradient_is_minus_the_elements_strain_energy():
    beam = Beam(6, 3)
    design = np.random.default_rng(0).uniform(0.3, 1, 18)
    density, element = beam.blur @ design, element_stiffness()
    matrix, moved = np.zeros((56, 56)), np.zeros(56)
    np.add.at(matrix, beam.places, np.outer(density**PENALTY, element).ravel())
    moved[beam.free] = np.linalg.solve(matrix[np.ix_(beam.free, beam.free)], beam.load[beam.free])
    energy = (moved[beam.places[0]] * moved[beam.places[1]]).reshape(18, 64) @ element.ravel()
    expected = -beam.blur.T @ (PENALTY * density ** (PENALTY - 1) * energy)
    assert_allclose(pb.grad(beam.compliance)(design), expected, rtol=1e-6)


def test_the_beam_gets_stiffer_with_the_same_material():
    density, history = stiffen(Beam(24, 8, radius=1.5), iterations=15)
    assert history[-1] < 0.35 * history[0]
    assert_allclose(density.mean(), 0.5)


@pytest.mark.slow
def test_the_script_draws_it(tmp_path, capsys):
    main(["--height", "4", "--iterations", "3", "--plot", str(tmp_path / "beam.png")])
    assert "compliance" in capsys.readouterr().out
    assert (tmp_path / "beam.png").read_bytes().startswith(b"\x89PNG")
