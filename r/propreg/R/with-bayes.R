# Methods for loo, posterior and bayesplot.

waic.propreg <- function(x, ...) loo::waic(ask(x, "pointwise"), ...)

loo.propreg <- function(x, ...) {
  pointwise <- ask(x, "pointwise")
  # Efficiency does not depend on a row's scale, and densities near 1 neither overflow nor vanish.
  densities <- exp(sweep(pointwise, 3, apply(pointwise, 3, max)))
  loo::loo(pointwise, r_eff = loo::relative_eff(densities), ...)
}

# A fit by maximum likelihood gives one chain of draws from its normal approximation.
as.array.propreg <- function(x, ...) {
  no_more_arguments(...)
  draws <- as_missing(ask(x, "draws"))
  dimnames(draws) <- list(iteration = NULL, chain = NULL, parameter = make.unique(names(x$coefficients)))
  draws[,, !is.na(x$coefficients), drop = FALSE]
}

as.matrix.propreg <- function(x, ...) {
  draws <- as.array(x, ...)
  matrix(draws, ncol = dim(draws)[3], dimnames = list(NULL, dimnames(draws)$parameter))
}

as_draws_df.propreg <- function(x, ...) posterior::as_draws_df(posterior::as_draws_array(as.array(x, ...)))

as_draws.propreg <- as_draws_df.propreg

# The fitted response as simulate() gives it: for counts, the successes.
observed_response <- function(object) {
  stats::setNames(as.vector(ask(object, "observed")), object$rows)
}

# Replicated responses for the rows that were fitted, shaped (row, replicate).
replicates <- function(object, n, ...) {
  values <- as.matrix(simulate(object, n, ...))
  values[as.character(object$rows), , drop = FALSE]
}

pp_check.propreg <- function(object, type = "dens_overlay", ndraws = NULL, seed = NULL, ...) {
  type <- one_of(type, "type", sub("^ppc_", "", bayesplot::available_ppc()))
  # A few dozen curves can be told apart, and a handful of panels; a summary of the replicates needs more.
  ndraws <- ndraws %or%
    if (grepl("overlay", type)) {
      50
    } else if (grepl("^(hist|dens|freqpoly|boxplot|scatter)$", type)) {
      8
    } else {
      500
    }
  picture <- getExportedValue("bayesplot", paste0("ppc_", type))
  picture(unname(observed_response(object)), unname(t(replicates(object, ndraws, seed = seed))), ...)
}

chain_statistic <- function(object, column, pars, ...) {
  no_more_arguments(...)
  if (object$method == "ml") {
    refuse("A fit by maximum likelihood has no chains. Refit with method = \"nuts\".")
  }
  values <- stats::setNames(summary_table(object)$table[, column], names(object$coefficients))
  if (is.null(pars)) values else values[vapply(pars, one_of, "", "pars", names(values))]
}

rhat.propreg <- function(object, pars = NULL, ...) chain_statistic(object, "Rhat", pars, ...)

neff_ratio.propreg <- function(object, pars = NULL, ...) {
  chain_statistic(object, "ESS", pars, ...) / ask(object, "draw_count")
}

sampler_statistics <- function(object) unpack_table(ask(object, "sampler"))

# Stan's names for the statistics that bayesplot draws.
stan_statistics <- c(
  accept_stat__ = "acceptance_rate",
  stepsize__ = "step_size",
  treedepth__ = "tree_depth",
  n_leapfrog__ = "n_steps",
  divergent__ = "diverging",
  energy__ = "energy"
)

nuts_params.propreg <- function(object, pars = NULL, ...) {
  no_more_arguments(...)
  table <- sampler_statistics(object)
  known <- stan_statistics[stan_statistics %in% names(table)]
  if (!is.null(pars)) {
    known <- known[vapply(pars, one_of, "", "pars", names(known))]
  }
  data.frame(
    Chain = as.integer(table$chain),
    Iteration = as.integer(table$draw),
    Parameter = factor(rep(names(known), each = nrow(table)), names(known)),
    Value = as.double(unlist(table[known]))
  )
}

log_posterior.propreg <- function(object, ...) {
  no_more_arguments(...)
  table <- sampler_statistics(object)
  data.frame(Chain = as.integer(table$chain), Iteration = as.integer(table$draw), Value = table$lp)
}
