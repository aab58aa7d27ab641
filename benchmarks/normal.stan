// The same prior and likelihood as `sticky_normal` in continuous.py.
data {
  int<lower=1> T;
  row_vector[T] reward;
}
parameters {
  vector<lower=0, upper=1>[2] stay;
  real low;
  real<lower=0> gap;
  vector<lower=0>[2] sd;
}
model {
  stay ~ beta(8, 2);
  low ~ normal(0, 3);
  gap ~ lognormal(0, 1);
  sd ~ lognormal(0, 0.5);
  matrix[2, T] log_emission;
  log_emission[1] = -0.5 * square((reward - low) / sd[1]) - log(sd[1]);
  log_emission[2] = -0.5 * square((reward - (low + gap)) / sd[2]) - log(sd[2]);
  target += hmm_marginal(log_emission, [[stay[1], 1 - stay[1]], [1 - stay[2], stay[2]]], [0.5, 0.5]');
}
