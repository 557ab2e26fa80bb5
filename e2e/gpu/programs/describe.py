"""Prints, as JSON, what the kit must know of this Python and its PyTorch."""

import json
import os
import sys

import torch
import torch.distributed as dist


def cuda_problem() -> str:
    """Returns why PyTorch can't compute on a GPU even without Caravan, or an empty string."""
    if torch.version.cuda is None:
        return "it was built without CUDA"
    try:
        torch.ones(8, device="cuda").sum().item()
    except RuntimeError as error:
        return "it fails on this GPU even without Caravan: " + str(error).strip().partition("\n")[0]
    return ""


def main() -> None:
    description = {
        "version": str(torch.__version__),
        "cuda": torch.version.cuda or "",
        "cuda_problem": cuda_problem(),
        "gloo": dist.is_available() and dist.is_gloo_available(),
        "nccl": dist.is_available() and dist.is_nccl_available(),
        "executable": sys.executable,
        "prefixes": [sys.prefix, sys.base_prefix, os.path.dirname(os.path.realpath(sys.executable))],
        "path": [entry for entry in sys.path if os.path.isabs(entry) and os.path.exists(entry)],
    }
    print(json.dumps(description))


if __name__ == "__main__":
    main()
