#!/usr/bin/env python3
"""Runs a blend and a mixture-of-experts router on NumPy arrays, on the simulator."""

import sys

import numpy as np

import frit


def main() -> int:
    blend = frit.compile("A*m + B*(1-m)", device="sim")
    c = blend(A=np.array([1, 2, 3], np.float16), B=np.array([10, 20, 30], np.float16), m=np.array([True, False, True]))
    print("blend:", c)

    router = frit.compile("weights, experts = fused_add_topk_div(x, bias, 4, 2, 2, k)", device="sim")
    # Expert 1 scores highest, but its pair is not among the best two of the four.
    logits = np.array([[0, 3, 1, 1.5, 2, 2.5, -1, -2]], np.float32)
    routed = router(x=logits, bias=np.zeros(8, np.float32), k=2)
    print("router:", routed)

    routed_well = routed.experts.tolist() == [[5, 4]] and np.allclose(routed.weights, [[0.512, 0.488]], atol=1e-4)
    return 0 if c.tolist() == [1, 20, 3] and routed_well else 1


if __name__ == "__main__":
    sys.exit(main())
