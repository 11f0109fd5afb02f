import argparse

from benchmarks.simulations.runner import SEED, main

parser = argparse.ArgumentParser(description="Print how often the diagnosis helpers are right on simulated sites.")
parser.add_argument("--seed", type=int, default=SEED)
parser.add_argument("--times", type=float, default=1, help="multiply the number of runs")
parser.add_argument("--tuning", action="store_true", help="plant the faults that are kept for changing the methods")
main(**vars(parser.parse_args()))
