# A better agent and a five-minute search.
agent:
  transitions: 2000000
collect:
  rows: 120000
  networks: 100
