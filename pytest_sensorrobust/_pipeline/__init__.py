"""The evaluation pipeline: row selection, perturbation, input scaling, inference and output decoding."""
