# Predictions and simulated responses.

# Python's names for the types of betareg and glmmTMB. NULL is the family's default.
prediction_types <- list(response = NULL, precision = "phi", conditional = "mu", zprob = "zero", disp = "phi")
point_types <- c("quantile", "probability", "density")

# lme4's `re.form = NA` sets the group effects to 0.
population_of <- function(population, re.form) {
  if (is.null(re.form)) {
    return(population)
  }
  if (!isFALSE(population)) {
    refuse("`re.form` and `population` say the same thing. Give one of them.")
  }
  if (!identical(re.form, NA) && !(inherits(re.form, "formula") && identical(right_side(re.form), 0))) {
    refuse("`re.form` must be NULL for all the group effects, or NA for none of them.")
  }
  "typical"
}

predict.propreg <- function(
  object,
  newdata = NULL,
  type = "response",
  interval = "none",
  level = 0.95,
  population = FALSE,
  at = 0.5,
  se.fit = FALSE,
  re.form = NULL,
  allow.new.levels = FALSE,
  unseen = "error",
  draws = FALSE,
  elementwise = NULL,
  na.action = stats::na.pass,
  ...
) {
  no_more_arguments(...)
  interval <- interval %or% "none"
  if (!is_string(type) || !is_string(interval)) {
    refuse("`type` and `interval` must each be one string.")
  }
  own <- c("mean", "mu", setdiff(object$blocks, "groups"), "zero", "one")
  one_of(type, "type", unique(c(names(prediction_types), "link", "variance", "parameters", point_types, own)))
  if (!missing(at) && !type %in% point_types) {
    refuse("`at` is for type = \"quantile\", \"probability\" or \"density\".")
  }
  if (!is.null(newdata) && !missing(na.action)) {
    newdata <- without_incomplete(object, as_frame(newdata, "newdata"), na.action)
  }
  rows <- new_rows(object, newdata)
  shaped <- function(values) by_row(object, values, rows, is.null(newdata))
  options <- without_nulls(list(
    type = if (type %in% names(prediction_types)) prediction_types[[type]] else type,
    interval = switch(interval, none = NULL, confidence = "mean", interval),
    level = level,
    population = population_of(population, re.form),
    # A row of weight 0 may have a level of its own.
    unseen = if (is.null(newdata) && !is.null(rows$table) && missing(unseen)) "nan" else unseen,
    draws = if (flag(draws, "draws")) TRUE
  ))
  predicted <- function(...) {
    values <- function() do.call(member, c(list(object, "predict", table = rows$table), options, list(...)))
    if (flag(allow.new.levels, "allow.new.levels")) of_any_levels(values()) else values()
  }
  if (type %in% c(point_types, "parameters")) {
    if (flag(se.fit, "se.fit")) {
      refuse("type = \"", type, "\" has no `se.fit`.")
    }
    if (type == "parameters") {
      return(predicted_parameters(object, newdata, interval, options$population))
    }
    return(shaped(at_points(object, rows, type, at, elementwise, options, predicted)))
  }
  values <- predicted()
  if (!is.null(options$interval)) {
    colnames(values) <- c("fit", "lwr", "upr")
  }
  if (!flag(se.fit, "se.fit")) {
    return(shaped(values))
  }
  errors <- of_any_levels(ask(
    object,
    "prediction_errors",
    table = rows$table,
    kind = options$type,
    population = options$population
  ))
  list(fit = shaped(values), se.fit = shaped(as_missing(errors)))
}

# Without the warning that a new level's effect is drawn from the population.
of_any_levels <- function(code) {
  withCallingHandlers(code, propreg_DataWarning = function(warning) {
    if (grepl("not in the fitted data", conditionMessage(warning), fixed = TRUE)) invokeRestart("muffleWarning")
  })
}

without_incomplete <- function(object, newdata, na.action) {
  used <- intersect(names(newdata), unlist(with_frame(object)$sources[-1]))
  omitted <- attr(match.fun(na.action)(newdata[used]), "na.action")
  if (length(omitted)) newdata[-omitted, , drop = FALSE] else newdata
}

predicted_parameters <- function(object, newdata, interval, population) {
  if (interval != "none") {
    refuse("An interval needs a single parameter as `type`.")
  }
  names <- unique(c("mu", setdiff(object$blocks, "groups")))
  as.data.frame(sapply(names, function(name) predict(object, newdata, name, population = population), simplify = FALSE))
}

# Each row's quantile, probability or density at each of `at`; or, as in betareg, at its own if there is one for each.
at_points <- function(object, rows, type, at, elementwise, options, predicted) {
  size <- length(rows$names)
  if (!is.numeric(at) || !length(at) || anyNA(at)) {
    refuse("`at` must be one or more numbers.")
  }
  if (flag(elementwise %or% (type != "quantile" && length(at) == size && size > 1), "elementwise")) {
    if (length(at) != size) {
      refuse("With elementwise = TRUE, `at` needs a value for each of the ", size, " rows.")
    }
    points <- list(as.array(at))
  } else {
    points <- as.list(at)
  }
  if (type == "quantile" && !isTRUE(elementwise)) {
    if (length(at) > 1 && (!is.null(options$interval) || !is.null(options$draws))) {
      refuse("`interval` and `draws` need a single quantile in `at`.")
    }
    columns <- lapply(points, function(q) predicted(q = q))
  } else {
    if (!is.null(options$interval) || !is.null(options$draws)) {
      refuse("type = \"", type, "\" has no `interval` or `draws` here.")
    }
    method <- switch(type, quantile = "ppf", probability = "cdf", density = "logpdf")
    columns <- ask(
      object,
      "predictive",
      table = rows$table,
      method = method,
      points = points,
      population = options$population
    )
    columns <- lapply(columns, function(each) as_missing(if (type == "density") exp(each) else each))
  }
  if (length(columns) > 1) {
    return(matrix(unlist(columns), ncol = length(at), dimnames = list(NULL, paste0(substr(type, 1, 1), "_", at))))
  }
  if (!is.null(options$interval)) {
    colnames(columns[[1]]) <- c("fit", "lwr", "upr")
  }
  columns[[1]]
}

fitted.propreg <- function(object, ...) predict(object, ...)

simulate.propreg <- function(object, nsim = 1, seed = NULL, newdata = NULL, re.form = NULL, ...) {
  no_more_arguments(...)
  seed <- seed_or_drawn(seed)
  keeps_groups <- isFALSE(population_of(FALSE, re.form))
  values <- for_rows(object, newdata, function(table) {
    if (keeps_groups) {
      return(member(object, "simulate", n = nsim, seed = seed, table = table))
    }
    as_missing(ask(object, "in_new_groups", table = table, n = nsim, seed = seed))
  })
  colnames(values) <- paste0("sim_", seq_len(nsim))
  structure(as.data.frame(values), seed = seed)
}

posterior_predict <- function(object, ...) {
  if (inherits(object, "propreg")) {
    posterior_predict.propreg(object, ...)
  } else {
    rstantools::posterior_predict(object, ...)
  }
}

posterior_predict.propreg <- function(object, newdata = NULL, ndraws = NULL, re.form = NULL, seed = NULL, ...) {
  no_more_arguments(...)
  ndraws <- ndraws %or% ask(object, "draw_count")
  values <- t(as.matrix(simulate(object, ndraws, seed, newdata, re.form)))
  `rownames<-`(values, NULL)
}

prior_predictive <- function(object, n, seed = NULL) {
  values <- member(checked_fit(object), "prior_predictive", n = n, seed = seed_or_drawn(seed))
  as.data.frame(structure(values, dimnames = list(object$rows, paste0("sim_", seq_len(ncol(values))))))
}
