import onnx

from models import demo


def test_the_demo_runs_all_five_operators(tmp_path, capsys):
    demo.main(tmp_path / "demo.onnx", rows=16, width=256)
    assert len({node.op_type for node in onnx.load(tmp_path / "demo.onnx").graph.node}) == 5
    assert capsys.readouterr().out.count("yes") == 11
