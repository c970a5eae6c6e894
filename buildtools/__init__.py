"""The build: `extensions`, `loops` and `cuda_sources` serve setup.py; `reference` and `sanitize` are make's targets."""
