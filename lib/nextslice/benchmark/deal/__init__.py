"""The DEAL paper's protocol: CAMs, then cycles in which masks replace some of them."""
