"""Model files and checkpoints: the container, the schema, and the migrations from earlier formats."""
