# Each method fetches numbers from Python and gives them R's names and shapes.

# betareg's names for the two submodels that it has.
block_names <- function(blocks) replace(replace(blocks, blocks == "mu", "mean"), blocks == "phi", "precision")

# The positions of a submodel's coefficients, under the names that they have within it.
submodel <- function(object, model) {
  places <- stats::setNames(seq_along(object$coefficients), names(object$coefficients))
  if (identical(model, "full")) {
    return(places)
  }
  blocks <- block_names(object$blocks)
  if (length(model) != 1 || !block_names(model) %in% blocks) {
    refuse("`model` must be one of ", toString(c("full", unique(blocks))), ".")
  }
  places <- places[blocks == block_names(model)]
  if (!block_names(model) %in% c("mean", "groups")) names(places) <- sub("^\\(\\w+\\)_", "", names(places))
  places
}

coef.propreg <- function(object, model = "full", ...) {
  places <- submodel(object, model)
  stats::setNames(object$coefficients[places], names(places))
}

vcov.propreg <- function(object, model = "full", ...) {
  places <- submodel(object, model)
  structure(member(object, "cov_params")[places, places, drop = FALSE], dimnames = list(names(places), names(places)))
}

tail_names <- function(level) paste(format(50 * c(1 - level, 1 + level), trim = TRUE, digits = 3), "%")

confint.propreg <- function(object, parm, level = 0.95, ...) {
  ends <- member(object, "conf_int", alpha = alpha_of(level))
  dimnames(ends) <- list(names(object$coefficients), tail_names(level))
  if (missing(parm)) {
    return(ends)
  }
  if (anyNA(submodel(object, "full")[parm])) refuse("`parm` must be among ", toString(rownames(ends)), ".")
  ends[parm, , drop = FALSE]
}

nobs.propreg <- function(object, ...) length(object$rows)

logLik.propreg <- function(object, ...) {
  found <- python("loglik", fit = live_fit(object))
  structure(found$value, df = found$df, nobs = found$nobs, class = "logLik")
}

predict.propreg <- function(object, newdata = NULL, type = "response", interval = "none", level = 0.95,
                            population = FALSE, at = 0.5, ...) {
  no_more_arguments(...)
  if (!is.character(type) || length(type) != 1 || !is.character(interval) || length(interval) != 1) {
    refuse("`type` and `interval` must each be one string.")
  }
  rows <- new_rows(object, newdata)
  type <- switch(type, response = NULL, precision = "phi", type)
  interval <- switch(interval, none = NULL, confidence = "mean", interval)
  one <- function(q) {
    values <- member(
      object, "predict",
      type = type, interval = interval, level = level, population = population, q = q, table = rows$table
    )
    replace(values, is.nan(values), NA)
  }
  if (!identical(type, "quantile")) at <- NULL
  if (length(at) > 1) {
    if (!is.null(interval)) refuse("An interval needs a single quantile in `at`.")
    return(matrix(unlist(lapply(at, one)), ncol = length(at), dimnames = list(rows$names, paste0("q_", at))))
  }
  if (is.null(interval)) {
    return(stats::setNames(as.vector(one(at)), rows$names))
  }
  structure(one(at), dimnames = list(rows$names, c("fit", "lwr", "upr")))
}

fitted.propreg <- function(object, ...) predict(object, ...)

residuals.propreg <- function(object, type = "quantile", seed = 0, ...) {
  no_more_arguments(...)
  values <- member(object, "residuals", type = if (identical(type, "response")) "raw" else type, seed = seed)
  stats::setNames(as.vector(values), object$rows)
}

simulate.propreg <- function(object, nsim = 1, seed = NULL, newdata = NULL, ...) {
  no_more_arguments(...)
  rows <- new_rows(object, newdata)
  seed <- seed_or_drawn(seed)
  values <- member(object, "simulate", n = nsim, seed = seed, table = rows$table)
  dimnames(values) <- list(rows$names, paste0("sim_", seq_len(nsim)))
  structure(as.data.frame(replace(values, is.nan(values), NA)), seed = seed)
}

plot.propreg <- function(x, kind = "fit", ...) {
  old <- graphics::par(mar = rep(0, 4))
  on.exit(graphics::par(old))
  picture <- python("picture", fit = in_user_variables(x), kind = kind, inches = graphics::par("fin"), options = list(...))
  graphics::plot.new()
  graphics::plot.window(0:1, 0:1, xaxs = "i", yaxs = "i")
  graphics::rasterImage(grDevices::as.raster(picture), 0, 0, 1, 1)
  invisible(x)
}

waic.propreg <- function(x, ...) loo::waic(ask(x, "pointwise"), ...)

loo.propreg <- function(x, ...) {
  pointwise <- ask(x, "pointwise")
  # Efficiency does not depend on a row's scale, and densities near 1 neither overflow nor vanish.
  densities <- exp(sweep(pointwise, 3, apply(pointwise, 3, max)))
  loo::loo(pointwise, r_eff = loo::relative_eff(densities), ...)
}

as_draws_df.propreg <- function(x, ...) {
  draws <- ask(x, "draws")
  dimnames(draws) <- list(NULL, NULL, make.unique(names(x$coefficients)))
  posterior::as_draws_df(posterior::as_draws_array(draws))
}

as_draws.propreg <- as_draws_df.propreg
