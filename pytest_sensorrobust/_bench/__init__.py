"""The bench and a spec's checks, which take one path to a verdict."""
