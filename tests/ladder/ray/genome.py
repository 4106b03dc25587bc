"""`reads` prints overlapping pieces of a made-up genome, and `compare` says whether they were put back together."""

import random
import sys

LENGTH, READ = 2000, 100

generator = random.Random(1)
genome = "".join(generator.choices("ACGT", k=LENGTH))
other_strand = genome[::-1].translate(str.maketrans("ACGT", "TGCA"))

if sys.argv[1] == "reads":
    for number in range(1000):
        start = generator.randrange(LENGTH - READ + 1)
        print(f">{number}\n{generator.choice([genome, other_strand])[start : start + READ]}")
else:
    contig = "".join(line.strip() for line in sys.stdin if not line.startswith(">"))
    assert len(contig) > LENGTH - READ and (contig in genome or contig in other_strand), contig
    print("The genome is whole")
