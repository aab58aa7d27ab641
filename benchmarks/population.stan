// The built-in population of two-state arms that pay 0 or 1. The columns: level, log gap, and the two leaves.
data {
  int N, T;
  array[N, T] int paid;
  int centred;
}
transformed data {
  vector[4] centre = [0, log(1.5), 0, 0]', unit = [1.5, 0.75, 1.5, 1.5]';
}
parameters {
  vector[4] mu;
  vector<lower=0>[4] sigma;
  array[4] vector[N] own;
}
model {
  mu ~ normal(centre, unit);
  sigma ~ lognormal(log(0.4 * unit), 0.75);
  array[4] vector[N] value;
  for (k in 1:4) {
    if (centred) {
      own[k] ~ normal(mu[k], sigma[k]);
      value[k] = own[k];
    } else {
      own[k] ~ std_normal();
      value[k] = mu[k] + sigma[k] * own[k];
    }
  }
  vector[N] half_gap = exp(value[2]) / 2;
  vector[N] low = inv_logit(value[1] - half_gap), high = inv_logit(value[1] + half_gap);
  vector[N] up = inv_logit(value[3]), down = inv_logit(value[4]);
  vector[N] not_low = 1 - low, not_high = 1 - high;
  // The forward algorithm, written out for two states. Thirty steps need no rescaling.
  for (n in 1:N) {
    real first = 0.5, second = 0.5;
    for (t in 1:T) {
      first *= paid[n, t] ? low[n] : not_low[n];
      second *= paid[n, t] ? high[n] : not_high[n];
      real flow = first * up[n] - second * down[n];
      first -= flow;
      second += flow;
    }
    target += log(first + second);
  }
}
