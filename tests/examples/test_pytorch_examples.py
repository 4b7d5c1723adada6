import pytest
import torch

from models import backward_graph, decoder_block, train_network


@pytest.fixture(autouse=True)
def _one_thread():
    """On a busy machine, thousands of small parallel steps wait for each other."""
    before = torch.get_num_threads()
    torch.set_num_threads(1)
    yield
    torch.set_num_threads(before)


def test_the_decoder_follows_pytorch_for_32_steps():
    errors = decoder_block.main()
    assert len(errors) == 32
    # PyTorch rounds after every layer, and that moves some int4 codes by a step.
    assert max(errors) < 0.02


def test_the_backward_graph_matches_autograd():
    pairs = backward_graph.main()
    half_a_code = backward_graph.STEP / 2 + 1e-5
    torch.testing.assert_close(*pairs.pop("x"), rtol=0, atol=half_a_code)
    assert len(pairs) == 7
    for ours, theirs in pairs.values():
        torch.testing.assert_close(ours, theirs, rtol=0, atol=1e-5 * theirs.abs().max().item())


def test_the_loss_falls_and_follows_plain_pytorch():
    ours, plain = train_network.main()
    assert ours[-1] < 0.6 * ours[0]
    assert ours == pytest.approx(plain, rel=1e-4)
