"""Rerun the studies of both papers, and write their figures and tables to a directory."""

import argparse
from pathlib import Path

import graphene_studies
import matplotlib
import mox_studies

STUDIES = {"graphene": graphene_studies.run_studies, "mox": mox_studies.run_studies}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--output", type=Path, default=Path("output"), help="the output directory (default: output)")
    parser.add_argument("--only", choices=STUDIES, help="run one paper's studies")
    parser.add_argument(
        "--quick", action="store_true", help="check that everything runs; the results are not meaningful"
    )
    arguments = parser.parse_args()
    matplotlib.use("Agg")
    arguments.output.mkdir(parents=True, exist_ok=True)
    for name, run_studies in STUDIES.items():
        if arguments.only in (None, name):
            run_studies(arguments.output, arguments.quick)
    print(f"The figures and tables are in {arguments.output}")


if __name__ == "__main__":
    main()
