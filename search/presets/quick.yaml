# The whole pipeline in a few minutes on two cores.
search:
  trials: 48
  trial_seconds: 3
finalists:
  seeds: 2
  networks: 10
