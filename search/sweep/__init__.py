"""The sweep: Optuna draws designs, Ray Tune runs them, and ASHA stops the weak ones."""
