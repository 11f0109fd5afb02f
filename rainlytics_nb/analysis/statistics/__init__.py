"""Statistical tests and models on NumPy arrays. Nothing here depends on SQL, logs or sites."""
