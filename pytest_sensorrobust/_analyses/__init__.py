"""What takes many evaluations."""
