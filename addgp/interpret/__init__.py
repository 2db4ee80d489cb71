"""What the draws say: effects, curves, contrasts and model checks."""
