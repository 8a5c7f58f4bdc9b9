prior <- function(distribution, ...) {
  structure(list(distribution = distribution, parameters = list(...)), class = "propreg_prior")
}

prior_normal <- function(mean = 0, sd = 1) prior("Normal", mean = mean, sd = sd)
prior_student_t <- function(df, mean = 0, sd = 1) prior("StudentT", df = df, mean = mean, sd = sd)
prior_lognormal <- function(mean = 0, sd = 1) prior("LogNormal", mean = mean, sd = sd)
prior_gamma <- function(shape, rate) prior("Gamma", shape = shape, rate = rate)
prior_beta <- function(a, b) prior("Beta", a = a, b = b)
prior_uniform <- function(low = 0, high = 1) prior("Uniform", low = low, high = high)
prior_published <- function(g = 0.001) prior("Published", g = g)

pack_priors <- function(priors) {
  is_prior <- function(x) inherits(x, "propreg_prior")
  if (!length(priors)) {
    return(NULL)
  }
  if ((is.character(priors) && length(priors) == 1) || (is_prior(priors) && priors$distribution == "Published")) {
    return(unclass(priors))
  }
  if (!is.list(priors) || is.null(names(priors)) || !all(vapply(priors, is_prior, TRUE))) {
    refuse("`priors` must be \"published\", prior_published(), or a list such as list(x = prior_normal(0, 1)).")
  }
  unname(Map(function(name, prior) list(enc2utf8(name), unclass(prior)), names(priors), priors))
}
