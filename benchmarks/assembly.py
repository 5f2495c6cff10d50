"""Count the packed vector instructions in the kernels that rely on them (x86-64).

The scatters and gathers of the other kernels are scalar on purpose: that measured faster.
"""

import os
import re
import sys
import tempfile

os.environ["NUMBA_CACHE_DIR"] = tempfile.mkdtemp()  # cached code cannot be inspected

import numpy as np

import proximum
from proximum.kernels import blocks, permuted, planes, totals

EXPECTED = {
    planes.add_matches: "vpopcnt|vpshufb",
    blocks.divide: "vdivpd",
    blocks.dot_counts: "vpmul|vpmadd",
    blocks.largest: "vpmaxu|vpcmp",
    totals.square_totals: "vaddps",
    permuted.add_within_groups: "vpcmpeq",
}

rng = np.random.default_rng(0)
shallow, deep = (proximum.from_leaves(rng.integers(k, size=(2000, 20))) for k in (2, 50))
shallow.to_numpy()
proximum.neighbors(shallow)
proximum.cka(deep, deep)
proximum.permanova(shallow, np.arange(2000) % 2, n_perm=64)
proximum.permanova(deep, np.arange(2000) % 50, n_perm=64)

counts = {
    kernel.__name__: len(re.findall(pattern, "".join(kernel.inspect_asm().values())))
    for kernel, pattern in EXPECTED.items()
}
print(counts)
sys.exit(not all(counts.values()))
