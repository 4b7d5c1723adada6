"""One of two DistributedDataParallel ranks: saves the gradients that it ends up with."""

import sys
from pathlib import Path

import torch
from torch import distributed

import onnx_ops.torch as ops
from tests.torch_ops.plain import Network


def main(folder, rank):
    meeting = (folder / "meeting").as_uri()
    distributed.init_process_group("gloo", meeting, world_size=2, rank=rank)
    state, batch = torch.load(folder / "start.pt")
    network = Network(ops.AddLayerNorm, ops.SwiGLU)
    network.load_state_dict(state)
    parallel = torch.nn.parallel.DistributedDataParallel(network)
    for _ in range(2):  # the second pass fails if the first left a parameter without a gradient
        parallel.zero_grad()
        parallel(batch.chunk(2)[rank]).square().mean().backward()
    torch.save([parameter.grad for parameter in network.parameters()], folder / f"{rank}.pt")
    distributed.destroy_process_group()


if __name__ == "__main__":
    main(Path(sys.argv[1]), int(sys.argv[2]))
