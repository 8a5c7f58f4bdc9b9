# Each method fetches numbers from Python and gives them R's names and shapes.

# betareg's names for the two submodels that it has, from Python's and glmmTMB's.
block_names <- function(blocks) {
  known <- c(mu = "mean", cond = "mean", conditional = "mean", phi = "precision", disp = "precision", zi = "zero")
  unname(ifelse(blocks %in% names(known), known[blocks], blocks))
}

# The positions of a submodel's coefficients, under the names that they have within it.
submodel <- function(object, model = NULL) {
  model <- model %or% object$shown %or% "full"
  places <- stats::setNames(seq_along(object$coefficients), names(object$coefficients))
  blocks <- block_names(object$blocks)
  model <- one_of(block_names(model), "model", unique(c("full", "mean", blocks)))
  if (model == "full") {
    return(places)
  }
  places <- places[blocks == model]
  if (!model %in% c("mean", "groups")) {
    names(places) <- sub("^\\(\\w+\\)_", "", names(places))
  }
  places
}

# As in lm(), `complete = FALSE` leaves out the coefficients that are aliased.
estimable <- function(object, places, complete) {
  if (flag(complete, "complete")) places else places[!is.na(object$coefficients[places])]
}

coef.propreg <- function(object, model = NULL, complete = TRUE, ...) {
  no_more_arguments(...)
  places <- estimable(object, submodel(object, model), complete)
  stats::setNames(object$coefficients[places], names(places))
}

vcov.propreg <- function(object, model = NULL, type = NULL, complete = TRUE, ...) {
  no_more_arguments(...)
  places <- estimable(object, submodel(object, model), complete)
  if (!is.null(type)) {
    if (!is_string(type)) {
      refuse("`type` must be a covariance's name, such as \"HC0\".")
    }
    if (object$method != "ml") {
      refuse("`type` is for a fit by method = \"ml\". A Bayesian fit has one covariance.")
    }
    if (!type %in% c("cluster", "CR1")) {
      object$clusters <- NULL
    }
    object <- refitted(object, cov_type = type)
  }
  covariance <- member(object, "cov_params")[places, places, drop = FALSE]
  structure(covariance, dimnames = list(names(places), names(places)))
}

tail_names <- function(level) paste(format(50 * c(1 - level, 1 + level), trim = TRUE, digits = 3), "%")

confint.propreg <- function(object, parm, level = 0.95, method = NULL, ...) {
  no_more_arguments(...)
  options <- without_nulls(list(alpha = alpha_of(level), method = if (identical(method, "Wald")) "wald" else method))
  ends <- do.call(member, c(list(object, "conf_int"), options))
  dimnames(ends) <- list(names(object$coefficients), tail_names(level))
  if (missing(parm)) {
    return(ends[submodel(object), , drop = FALSE])
  }
  if (anyNA(submodel(object, "full")[parm])) {
    refuse("`parm` must be among ", toString(rownames(ends)), ".")
  }
  ends[parm, , drop = FALSE]
}

nobs.propreg <- function(object, use.fallback = FALSE, ...) {
  no_more_arguments(...)
  length(object$rows)
}

logLik.propreg <- function(object, ...) {
  no_more_arguments(...)
  found <- ask(object, "loglik")
  structure(found$value, df = found$df, nobs = found$nobs, class = "logLik")
}

# drop1() and step() hand their own further arguments on to this.
extractAIC.propreg <- function(fit, scale = 0, k = 2, ...) {
  if (scale != 0) {
    refuse("`scale` is for lm(). Leave it out.")
  }
  likelihood <- logLik(fit)
  c(attr(likelihood, "df"), -2 * as.numeric(likelihood) + k * attr(likelihood, "df"))
}

deviance.propreg <- function(object, ...) -2 * as.numeric(logLik(object, ...))

df.residual.propreg <- function(object, ...) {
  no_more_arguments(...)
  as.vector(member(object, "df_resid"))
}

weights.propreg <- function(object, type = "prior", ...) {
  no_more_arguments(...)
  one_of(type, "type", "prior")
  given <- stats::model.weights(with_frame(object)$model)
  if (!is.null(given)) stats::naresid(object$na.action, as.vector(given))
}

# The mean's link, between the ends of the response's scale.
link_of <- function(name, bounds = NULL) {
  link <- if (name != "loglog") {
    stats::make.link(name)
  } else {
    mirror <- stats::make.link("cloglog")
    list(
      linkfun = function(mu) -log(-log(mu)),
      linkinv = function(eta) exp(-exp(-eta)),
      mu.eta = function(eta) mirror$mu.eta(-eta),
      valideta = mirror$valideta,
      name = name
    )
  }
  if (is.null(bounds) || name == "identity") {
    return(unclass(link))
  }
  width <- bounds[2] - bounds[1]
  list(
    linkfun = function(mu) link$linkfun((mu - bounds[1]) / width),
    mu.eta = function(eta) width * link$mu.eta(eta),
    linkinv = function(eta) bounds[1] + width * link$linkinv(eta),
    valideta = link$valideta,
    name = name
  )
}

family.propreg <- function(object, ...) {
  no_more_arguments(...)
  link <- link_of(object$link, object$options[["bounds"]])
  structure(c(list(family = object$family, link = object$link), link[names(link) != "name"]), class = "family")
}
