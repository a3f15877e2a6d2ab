"""Wide-band PESQ of two mono signals at 16 kHz, which come one after the other as float32.

It prints the score, or nothing if the package finds no speech. Status 3 says that it is missing.
"""

import sys

try:
    import numpy as np
    import pesq
except ImportError:
    sys.exit(3)

real, fake = np.frombuffer(sys.stdin.buffer.read(), np.float32).reshape(2, -1)
# The package fails on a silent reconstruction, for which the scale's lowest score stands.
if real.any() and not fake.any():
    print(1.0)
elif real.any():
    score = pesq.pesq(16_000, real, fake, "wb", on_error=pesq.PesqError.RETURN_VALUES)
    print(score if score > 0 else "")
