"""`python -m annot`, which is also how `torchrun -m` and `accelerate launch -m` start it."""

from annot.cli.main import main

main()
