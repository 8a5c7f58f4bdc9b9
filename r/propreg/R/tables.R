# Results that are tables, as plain data frames.

# The table of a member of the Python fit, in terms of the user's variables. `by_row` holds the arguments that have a
# value for each fitted row.
user_table <- function(object, name, options, by_row = list()) {
  checked_fit(object)
  options <- without_gaps(without_nulls(options))
  if (!all(nzchar(names(options)))) {
    refuse("There is an argument too many. Give each its name.")
  }
  if (!is.null(options[["at"]])) {
    options$at <- settings(object, options[["at"]], "at")
  }
  if (is.list(options[["variables"]])) {
    options$variables <- settings(object, options[["variables"]], "variables")
  }
  if (isTRUE(options[["type"]] %in% names(prediction_types))) {
    options$type <- prediction_types[[options[["type"]]]]
  }
  table <- unpack_table(ask(
    object,
    "table",
    name = name,
    options = options,
    by_row = pack_rows(object, by_row),
    .fit = in_user_variables(object)
  ))
  # The columns before `estimate` label the rows, and take the classes of the variables that they are.
  for (i in seq_len(match("estimate", names(table)) - 1)) {
    fitted <- object$data[[names(table)[i]]]
    if (!is.null(fitted)) table[[i]] <- like(table[[i]], if (is.factor(fitted)) droplevels(fitted) else fitted)
  }
  table
}

pack_rows <- function(object, columns) if (length(columns <- without_nulls(columns))) pack_table(columns, object$rows)

# Values for variables, with levels as text and dates as numbers.
settings <- function(object, given, argument) {
  if (!is.list(given) || is.null(names(given))) {
    refuse("`", argument, "` must be a named list, such as list(x = c(2, 8)).")
  }
  Map(
    function(values, name) {
      if (is.atomic(values) && anyNA(values)) {
        refuse("`", argument, "` must not give ", name, " a missing value.")
      }
      if (is.factor(values)) {
        as.character(values)
      } else if (is.object(values)) {
        as_numbers(like(values, object$data[[name]]))
      } else {
        unname(values)
      }
    },
    as.list(given),
    names(given)
  )
}

# Variables' names, given as text or as ~ a + b.
variable_names <- function(given) if (inherits(given, "formula")) all.vars(given) else given

# A value for each fitted row: from a column's name, or from a vector along the data or the fitted rows.
on_fitted_rows <- function(object, value, argument) {
  object <- with_frame(object)
  if (is_string(value)) {
    if (!is.null(object$data[[value]])) {
      return(object$data[[value]][object$used])
    }
    data <- tryCatch(eval(object$call[["data"]], object$environment), error = function(error) NULL)
    if (!is.data.frame(data) || nrow(data) != object$size || is.null(data[[value]])) {
      refuse(
        "`",
        argument,
        "` names `",
        value,
        "`, which is neither in the model nor in its data. Give the values instead."
      )
    }
    value <- data[[value]]
  }
  if (length(value) == object$size) {
    return(value[object$positions[object$used]])
  }
  if (length(value) != nobs(object)) {
    refuse("`", argument, "` has ", length(value), " values, but the data have ", object$size, " rows.")
  }
  value
}

marginal_effects <- function(object, variables = NULL, by = NULL, at = NULL, level = 0.95, ..., weights = NULL) {
  by <- variable_names(by)
  in_model <- is.null(checked_fit(object)$model) ||
    (is.character(by) && length(by) < nobs(object) && (length(by) > 1 || by %in% names(object$data)))
  by_row <- list(
    by = if (!is.null(by) && !in_model) on_fitted_rows(object, by, "by"),
    weights = if (!is.null(weights) && !identical(weights, "trials")) on_fitted_rows(object, weights, "weights")
  )
  options <- list(
    variables = variable_names(variables),
    by = if (in_model) by,
    at = at,
    level = level,
    weights = if (identical(weights, "trials")) weights,
    ...
  )
  table <- user_table(object, "marginal_effects", options, by_row)
  if (is_string(by) && !in_model) {
    names(table)[names(table) == "by"] <- by
  }
  table
}

means <- function(object, variables, by = NULL, at = NULL, type = NULL, average = "grid", ...) {
  options <- list(
    variables = variable_names(variables),
    by = variable_names(by),
    at = at,
    type = type,
    average = average,
    ...
  )
  user_table(object, "means", options)
}

# This takes the name of a function of R's, to which it hands anything but a fit.
contrasts <- function(x, ...) if (inherits(x, "propreg")) contrasts_of_means(x, ...) else stats::contrasts(x, ...)

contrasts_of_means <- function(
  object,
  variables,
  by = NULL,
  compare = "pairwise",
  scale = "difference",
  adjust = NULL,
  ...
) {
  if (is.list(compare)) {
    compare <- lapply(compare, as.list)
  }
  options <- list(
    variables = variable_names(variables),
    by = variable_names(by),
    compare = compare,
    scale = scale,
    adjust = adjust,
    ...
  )
  user_table(object, "contrasts", options)
}

outliers <- function(object) {
  table <- unpack_table(ask(checked_fit(object), "table", name = "outliers", options = list()))[-1]
  `attr<-`(table, "row.names", object$rows)
}

smooths <- function(object) unpack_table(ask(checked_fit(object), "smooths"))

# Fits by the names that they were given, or else as they were written.
named_fits <- function(fits, written) {
  if (length(fits) == 1 && is.list(fits[[1]]) && !inherits(fits[[1]], "propreg")) {
    fits <- fits[[1]]
    written <- as.list(seq_along(fits))
  }
  names <- names(fits) %or% character(length(fits))
  shown <- function(i) if (is.language(written[[i]])) code_text(written[[i]]) else paste("fit", i)
  names[!nzchar(names)] <- vapply(which(!nzchar(names)), shown, "")
  stats::setNames(Map(checked_fit, fits, names), make.unique(names))
}

compare <- function(..., ic = NULL, k = NULL, groups = NULL, seed = NULL) {
  fits <- named_fits(list(...), match.call(expand.dots = FALSE)$...)
  if (!length(fits)) {
    refuse("Give the fits to compare, as in compare(vib = a, beta = b).")
  }
  if (identical(ic, "kfold")) {
    seed <- seed_or_drawn(seed)
  }
  options <- without_gaps(without_nulls(list(ic = ic, k = k, seed = seed)))
  unpack_table(python(
    "compare",
    fits = lapply(fits, live_fit),
    options = options,
    by_row = folds_by(fits[[1]], groups)
  ))
}

folds_by <- function(object, groups) {
  if (!is.null(groups)) pack_rows(object, list(groups = on_fitted_rows(object, variable_names(groups), "groups")))
}

kfold <- function(x, ...) if (inherits(x, "propreg")) kfold.propreg(x, ...) else loo::kfold(x, ...)

kfold.propreg <- function(x, k = 10, groups = NULL, seed = NULL, n_jobs = NULL, ..., K = k) {
  no_more_arguments(...)
  options <- without_gaps(list(k = K, seed = seed_or_drawn(seed), n_jobs = n_jobs))
  found <- ask(x, "kfold", options = options, by_row = folds_by(x, groups))
  structure(
    new_frame(found[c("value", "se", "p_eff")]),
    pointwise = stats::setNames(as.vector(found$pointwise), x$rows)
  )
}

sensitivity <- function(object, rows, delta = NULL, values = NULL, families = NULL, variable = NULL) {
  checked_fit(object)
  if (is.logical(rows)) {
    rows <- which(if (length(rows) == nobs(object)) rows else on_fitted_rows(object, rows, "rows"))
  }
  positions <- stats::setNames(seq_along(object$rows), object$rows)[rows]
  if (!length(positions) || anyNA(positions)) {
    refuse("`rows` must pick some of the ", nobs(object), " fitted rows: by position, by name, or by TRUE and FALSE.")
  }
  options <- without_gaps(without_nulls(list(delta = delta, values = values, families = families, variable = variable)))
  found <- ask(
    object,
    "sensitivity",
    positions = as.array(unname(positions)),
    options = options,
    .fit = in_user_variables(object)
  )
  structure(
    unpack_table(found$table),
    coefficients = unpack_table(found$coefficients),
    notes = as.character(found$notes)
  )
}

anova.propreg <- function(object, ..., type = 2, test = "Chisq") {
  one_of(test, "test", c("Chisq", "LRT"))
  others <- list(...)
  for (name in setdiff(names(Filter(function(each) !inherits(each, "propreg"), others)), "")) {
    refuse_unknown("argument", name, c("type", "test"))
  }
  if (length(others)) {
    if (!missing(type)) {
      refuse("`type` is for the tests of one fit's terms.")
    }
    return(likelihood_ratios(named_fits(
      c(list(object), others),
      c(substitute(object), match.call(expand.dots = FALSE)$...)
    )))
  }
  if (test == "LRT") {
    refuse("For likelihood-ratio tests of a fit's terms, write drop1(fit, test = \"Chisq\").")
  }
  table <- unpack_table(ask(object, "anova", kind = type))
  tests <- new_frame(list(Chisq = table$statistic, Df = table$df, `Pr(>Chisq)` = table$pvalue), table$term)
  heading <- paste0(
    "Wald tests of type ",
    type,
    if (is.finite(test_df(object))) ", with p-values from the F distribution",
    "\n"
  )
  structure(tests, heading = heading, class = c("anova", "data.frame"))
}

# Each fit against the next smaller one, as in lme4.
likelihood_ratios <- function(fits) {
  sizes <- vapply(fits, function(fit) attr(logLik(fit), "df"), 0)
  fits <- fits[order(sizes)]
  tests <- vapply(
    seq_along(fits),
    function(i) {
      if (i == 1) rep(NA_real_, 3) else unlist(ask(fits[[i]], "lr_test", smaller = live_fit(fits[[i - 1]])))
    },
    numeric(3)
  )
  each <- function(measure) unname(vapply(fits, function(fit) as.numeric(measure(fit)), 0))
  table <- new_frame(
    list(
      npar = unname(sort(sizes)),
      AIC = each(stats::AIC),
      BIC = each(stats::BIC),
      logLik = each(logLik),
      Chisq = tests[1, ],
      Df = tests[3, ],
      `Pr(>Chisq)` = tests[2, ]
    ),
    names(fits)
  )
  formulas <- vapply(fits, function(fit) code_text(formula(fit)), "")
  structure(
    table,
    heading = c("Likelihood-ratio tests", paste0(names(fits), ": ", formulas), ""),
    class = c("anova", "data.frame")
  )
}
