"""The collapsed reversible-jump sampler."""
