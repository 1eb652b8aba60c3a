"""What any training loop needs: workers, batches, checkpoints and optimisation."""
