"""`pb.draw`."""

import re
import shutil
from xml.etree import ElementTree

import numpy as np
import pytest

import pullback as pb
from pullback import graph, nn

pytest.importorskip("graphviz")
needs_dot = pytest.mark.skipif(shutil.which("dot") is None, reason="Graphviz is not installed")
ORANGE = "#fddbc7"


def boxes(drawing):
    """Each box's first line and colour."""
    return re.findall(r'n\d+ \[label="?([^"\\ ]+).*fillcolor="(#\w+)"', drawing.source)


def test_a_history_shows_shapes_and_gradient_nodes():
    x = pb.Tensor(np.ones((2, 3)), requires_grad=True)
    (slope,) = pb.autograd.grad(pb.sin(x).sum(), x, create_graph=True)
    drawing = pb.draw(pb.exp(slope), names={"pixels": x})
    colours = dict(boxes(drawing))
    assert colours["cos"] == ORANGE != colours["exp"] and "pixels" in colours
    assert re.search(r'-> n\d+ \[label=" \(2, 3\) "', drawing.source)


def test_a_freed_history_can_still_be_drawn():
    y = pb.exp(pb.Tensor(1.0, requires_grad=True))
    y.backward()
    assert "freed" in pb.draw(y).source


def test_a_static_graph():
    x = graph.placeholder(shape=(None, 3), name="x")
    drawing = pb.draw({"slope": graph.gradients(pb.tanh(x), x)[0]})
    assert [name for name, _ in boxes(drawing)] == ["x", "tanh", "gradient", "slope"]
    assert dict(boxes(drawing))["gradient"] == ORANGE and "(None, 3)" in drawing.source


def test_fused_kernels_are_boxed():
    def f(x):
        return pb.tanh(pb.exp(x) + 1)

    compiled = pb.jit(f)
    with pytest.raises(ValueError, match="Call it once"):
        pb.draw(compiled)
    compiled(np.ones(100))
    for thing in (pb.capture(f, np.ones(100)), compiled):
        (cluster,) = re.findall(r"subgraph cluster.*?}", pb.draw(thing).source, re.DOTALL)
        assert "exp" in cluster and "tanh" in cluster
    assert "cluster" not in pb.draw(pb.capture(f, 1.0), optimized=False).source


def test_a_module_tree():
    drawing = pb.draw(nn.Sequential(nn.Linear(3, 2), nn.ReLU()))
    assert [name for name, _ in boxes(drawing)] == ["Sequential", "Linear", "ReLU"]
    assert "weight (2, 3)" in drawing.source and "8 parameters" in drawing.source


def test_a_huge_graph_is_summarized():
    y = pb.Tensor(1.0, requires_grad=True)
    for _ in range(5000):
        y = y * 1.00001
    drawing = pb.draw(y)
    assert len(boxes(drawing)) < 30 and "5,002 nodes" in drawing.source
    assert sum(map(int, re.findall(r"(\d+) × multiply", drawing.source))) == 5000


@needs_dot
def test_files_and_notebooks(tmp_path):
    drawing = pb.draw(graph.placeholder() + 1)
    for name, start in [("a.dot", b"digraph"), ("a.svg", b"<?xml"), ("a b.PNG", b"\x89PNG")]:
        drawing.save(tmp_path / name)
        assert (tmp_path / name).read_bytes().startswith(start)
    assert "<svg" in drawing._repr_svg_()
    with pytest.raises(ValueError, match=r"\.dot, \.svg or \.png"):
        drawing.save(tmp_path / "a.pdf")
    assert len(list(tmp_path.iterdir())) == 3


@needs_dot
@pytest.mark.parametrize(
    "name", ['a"]; b [label="c', 'a\\"b', "a\\N\\l\\", "<b>x</b>", "&lt;&#65;", "{a|b}", "größe"]
)
def test_names_stay_text(name):
    svg = ElementTree.fromstring(pb.draw(graph.placeholder(name=name))._repr_svg_())
    assert [x.text for x in svg.iterfind(".//{*}g[@class='node']/{*}text")] == [name, "result"]


@needs_dot
def test_control_characters_are_spelled_out():
    assert r"\x1b[2J\x00" in pb.draw(graph.placeholder(name="\x1b[2J\0"))._repr_svg_()


def test_a_missing_dot_program(tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", str(tmp_path))
    drawing, path = pb.draw(graph.placeholder()), tmp_path / "old.png"
    path.write_text("kept")
    with pytest.raises(RuntimeError, match="apt install graphviz"):
        drawing.save(path)
    drawing.save(tmp_path / "a.dot")
    assert path.read_text() == "kept" and (tmp_path / "a.dot").exists()


def test_a_plain_function_is_refused_with_advice():
    with pytest.raises(TypeError, match=r"pb\.capture"):
        pb.draw(lambda x: x)
