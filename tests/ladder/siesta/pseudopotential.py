"""Prints a softened Coulomb potential for hydrogen, in SIESTA's psf format, since its package brings none."""

import math

POINTS, SCALE, STEP = 1000, math.exp(-6), 1 / 80
radii = [SCALE * math.expm1(STEP * (point + 1)) for point in range(POINTS)]


def table(title, function):
    print(f" {title}")
    for start in range(0, POINTS, 4):
        print("".join(f"{function(radius):20.10E}" for radius in radii[start : start + 4]))


print(" H  ca nrl nc")
print(" Softened Coulomb")
print(" 1s 1.00  r= 1.00/2p 0.00  r= 1.00/")
print(f" {2:3}{0:3}{POINTS:5}{SCALE:20.12E}{STEP:20.12E}{1:20.12E}")
table("Radial grid follows", lambda radius: radius)
for momentum, width in enumerate([0.3, 0.5]):
    table(f"Down Pseudopotential follows\n{momentum:3}", lambda radius, width=width: -2 * math.erf(radius / width))
table("Core charge follows", lambda radius: 0)
table("Valence charge follows", lambda radius: 4 * radius**2 * math.exp(-min(2 * radius, 200)))
