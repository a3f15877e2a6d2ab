"""Prints the GFLOP a second of a large matrix product, on a given number of threads."""

import sys
import timeit

import torch

SIDE = 2048

if __name__ == "__main__":
    torch.set_num_threads(int(sys.argv[1]))
    matrix = torch.randn(SIDE, SIDE)
    print(2 * SIDE**3 / min(timeit.repeat(lambda: matrix @ matrix, number=1, repeat=10)) / 1e9)
