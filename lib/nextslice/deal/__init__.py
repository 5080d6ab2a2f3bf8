"""DEAL (Bai et al., MICCAI 2022): CAMs, discrepancy decoders and CAMPUS, with the paper's baselines."""
