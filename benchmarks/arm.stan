// The same prior and likelihood as tseetc's default model. An outcome of K + 1 is an unobserved step.
data {
  int<lower=1> S;
  int<lower=1> K;
  int<lower=1> T;
  array[T] int<lower=1, upper=K + 1> outcome;
  real<lower=0> epsilon;
  real<lower=0> concentration;
}
parameters {
  row_stochastic_matrix[S, S] transition_unshifted;
  row_stochastic_matrix[S, K] emission_unshifted;
}
transformed parameters {
  matrix[S, S] transition = epsilon + (1 - S * epsilon) * transition_unshifted;
  matrix[S, K] emission = epsilon + (1 - K * epsilon) * emission_unshifted;
}
model {
  // A flat prior needs no term, which spares Stan its cost.
  if (concentration != 1) {
    target += (concentration - 1) * sum(log(emission_unshifted));
  }
  matrix[S, K + 1] log_emission = append_col(log(emission), rep_vector(0, S));
  target += hmm_marginal(log_emission[:, outcome], transition, rep_vector(1.0 / S, S));
}
