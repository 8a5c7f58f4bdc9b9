# Methods for emmeans, marginaleffects and ggeffects.

# All the coefficients on which a prediction depends, with their covariance: those of coef(), then the smooths'.
all_coefficients <- function(object) {
  if (is.null(object$live$coefficients)) {
    found <- ask(object, "all_coefficients")
    names <- unlist(found$names)
    object$live$coefficients <- list(
      values = stats::setNames(as.vector(found$values), names),
      blocks = unlist(found$blocks),
      covariance = structure(found$covariance, dimnames = list(names, names))
    )
  }
  object$live$coefficients
}

recover_data.propreg <- function(object, data = NULL, component = "mean", params = NULL, ...) {
  variables <- covariates_of(object, component)
  terms <- stats::delete.response(terms(object, component))
  constants <- setdiff(all.vars(terms), variables)
  weights <- if (is.null(data)) stats::model.weights(object$model)
  emmeans::recover_data(
    call("propreg", formula_of(list(quote(response), 1), emptyenv())),
    terms,
    NULL,
    data = data %or% fitted_data(object),
    params = c(params, constants),
    pwts = weights,
    addl.vars = setdiff(variables, all.vars(terms))
  )
}

emm_basis.propreg <- function(object, trms, xlev, grid, component = "mean", vcov. = NULL, ...) {
  parameter <- parameter_of(object, component)
  if (is.null(sides_of(object$formulas)[[parameter]])) {
    refuse(parameter, " has no formula, and so no means. See confint().")
  }
  if (length(terms <- entangled_terms(object))) {
    refuse(entangled_text(terms), ". Make it a column of the data, and refit.")
  }
  design <- model.matrix(object, component, grid)
  found <- all_coefficients(object)
  own <- which(found$blocks == parameter)
  estimates <- found$values[own]
  aliased <- is.na(coef(object, component))
  if (length(own) > sum(!aliased)) {
    design <- cbind(design, smooth_columns(object, parameter, grid))
  }
  kept <- c(!aliased, rep(TRUE, ncol(design) - length(aliased)))
  covariance <- found$covariance[own, own, drop = FALSE]
  if (!is.null(vcov.)) {
    given <- chosen_covariance(object, vcov.)
    if (!all(names(estimates) %in% rownames(given))) {
      refuse("`vcov.` must have a row and a column named for each of coef(fit).")
    }
    covariance <- given[names(estimates), names(estimates), drop = FALSE]
  }
  null_space <- matrix(NA)
  if (any(aliased)) {
    null_space <- estimability::nonest.basis(model.matrix(object, component))
    null_space <- rbind(null_space, matrix(0, length(kept) - length(aliased), ncol(null_space)))
  }
  list(
    X = design,
    bhat = replace(rep(NA_real_, length(kept)), kept, estimates),
    nbasis = null_space,
    V = covariance,
    dffun = function(k, dfargs) dfargs$df,
    dfargs = list(df = test_df(object)),
    misc = link_labels(object, parameter),
    post.beta = if (object$method != "ml") ask(object, "coefficient_draws")[, own, drop = FALSE]
  )
}

# The columns of a parameter's smooths on a grid, which may lack the other formulas' variables.
smooth_columns <- function(object, parameter, grid) {
  rows <- object$data[rep(object$used[1], nrow(grid)), , drop = FALSE]
  given <- intersect(names(grid), names(rows))
  rows[given] <- grid[given]
  ask(object, "smooth_columns", table = new_rows(object, rows, response = FALSE)$table, parameter = parameter)
}

# How emmeans is to take a linear predictor back to the parameter's own scale.
link_labels <- function(object, parameter) {
  link <- ask(object, "link", parameter = parameter)
  bounds <- if (parameter == "mu") {
    object$options[["bounds"]]
  } else if (link$name == "logit") {
    unlist(link$range)
  }
  if (link$name == "identity") {
    return(list())
  }
  is_standard <- link$name != "loglog" && (is.null(bounds) || identical(as.double(bounds), c(0, 1)))
  if (!is_standard) {
    # Under the name "logit", emmeans would report odds ratios from the rescaled inverse.
    return(list(
      tran = utils::modifyList(link_of(link$name, bounds), list(name = paste("scaled", link$name))),
      inv.lbl = "response"
    ))
  }
  list(tran = link$name, inv.lbl = if (family_facts(object$family)$counts) "prob" else "response")
}

get_coef.propreg <- function(model, ...) model$moved %or% all_coefficients(model)$values

set_coef.propreg <- function(model, coefs, ...) {
  before <- all_coefficients(model)
  model$moved <- replace(before$values, names(coefs) %or% seq_along(coefs), coefs)
  fit <- ask(model, "with_coefficients", values = as.array(unname(model$moved)))
  model$live <- list2env(list(fit = fit, coefficients = before, entangled = model$live$entangled), parent = emptyenv())
  shown <- intersect(names(model$moved), names(model$coefficients))
  model$coefficients[shown] <- model$moved[shown]
  model
}

# Other packages take a covariance as a matrix, a function of the fit, a type's name, or a formula of clusters.
chosen_covariance <- function(object, given) {
  if (inherits(given, "formula")) {
    return(sandwich::vcovCL(object, cluster = given))
  }
  if (is.function(given)) {
    given(object)
  } else if (is.character(given)) {
    vcov(object, type = given)
  } else {
    given
  }
}

get_vcov.propreg <- function(model, vcov = NULL, ...) {
  if (isFALSE(vcov)) {
    return(NULL)
  }
  covariance <- all_coefficients(model)$covariance
  if (is.null(vcov) || isTRUE(vcov)) {
    return(covariance)
  }
  given <- chosen_covariance(model, vcov)
  if (!all(rownames(covariance) %in% rownames(given))) {
    refuse(
      "`vcov` must have a row and a column named for each coefficient. With smooths, refit with `cov_type` instead."
    )
  }
  given <- given[rownames(covariance), rownames(covariance), drop = FALSE]
  replace(given, is.na(given), 0)
}

get_predict.propreg <- function(
  model,
  newdata = NULL,
  type = "response",
  re.form = NULL,
  population = FALSE,
  allow.new.levels = FALSE,
  ...
) {
  newdata <- as.data.frame(newdata %or% fitted_data(model))
  arguments <- list(
    model,
    newdata,
    type %or% "response",
    re.form = re.form,
    population = population,
    allow.new.levels = allow.new.levels
  )
  estimate <- unname(do.call(predict, c(arguments, list(...)[intersect(...names(), "at")])))
  data.frame(rowid = newdata[["rowid"]] %or% seq_along(estimate), estimate = estimate)
}

get_predictions.propreg <- function(
  model,
  data_grid = NULL,
  ci_level = 0.95,
  type = "fixed",
  interval = "confidence",
  vcov = NULL,
  ...
) {
  if (!is.null(vcov)) {
    refuse("Refit with `cov_type` for other standard errors: ggeffects' `vcov` is not used here.")
  }
  type <- one_of(type %or% "fixed", "type", c("fixed", "random", "zero_inflated", "zi_prob"))
  # As for glmmTMB, "fixed" is the mean apart from any mass that has a formula.
  has_masses <- any(c("zero", "one") %in% model$blocks)
  kind <- switch(type, zi_prob = "zero", zero_inflated = "response", if (has_masses) "mu" else "response")
  groupings <- unlist(model$sources[model$layout$groupings])
  by_level <- length(groupings) &&
    type == "random" &&
    all(groupings %in% names(data_grid)) &&
    !anyNA(data_grid[groupings])
  re.form <- if (!by_level) NA
  level <- if (is.null(ci_level) || is.na(ci_level)) 0.95 else ci_level
  bands <- predict(model, data_grid, kind, interval %or% "confidence", level, re.form = re.form)
  data_grid[c("predicted", "conf.low", "conf.high")] <- as.data.frame(unname(bands))
  if (is.null(ci_level) || is.na(ci_level)) {
    data_grid[c("conf.low", "conf.high")] <- NA
  }
  structure(data_grid, std.error = unname(predict(model, data_grid, "link", se.fit = TRUE, re.form = re.form)$se.fit))
}
