propreg <- function(
  formula,
  data,
  family = NULL,
  ...,
  subset,
  weights,
  na.action,
  offset,
  groups,
  contrasts = NULL,
  priors = NULL,
  seed = NULL
) {
  beside <- list(
    subset = if (!missing(subset)) substitute(subset),
    weights = if (!missing(weights)) substitute(weights),
    offset = if (!missing(offset)) substitute(offset),
    groups = if (!missing(groups)) substitute(groups)
  )
  if (missing(na.action)) {
    na.action <- getOption("na.action")
  }
  if (missing(formula)) {
    refuse("`formula` is missing. Give one such as y ~ x.")
  }
  model <- prepared(
    formula,
    if (!missing(data)) data,
    list(family = family, ...),
    beside,
    na.action,
    contrasts,
    parent.frame()
  )
  model$call <- match.call()
  model$priors <- pack_priors(priors)
  if (!identical(model$options[["method"]], "ml")) {
    model$options$seed <- seed_or_drawn(seed)
  }
  estimated(model)
}

# All that R knows of a model before it is fitted.
prepared <- function(formula, data, options, beside, na.action, contrasts, caller) {
  formula <- as_formula(formula, "formula", caller)
  if (length(formula) != 3) {
    refuse("`formula` needs a response, as in y ~ x.")
  }
  options <- without_nulls(options)
  if (!all(nzchar(names(options))) || anyDuplicated(names(options))) {
    refuse("Every argument after `family` needs a name of its own, such as method = \"ml\".")
  }
  spelt <- respelt(formula, options)
  options <- spelt$options
  others <- grep("_formula$", names(options), value = TRUE)
  formulas <- c(list(formula = spelt$formula), Map(as_formula, options[others], others, list(caller)))
  for (name in others) {
    if (length(formulas[[name]]) == 3) refuse("`", name, "` must have no left side, as in ~ x.")
  }
  options[others] <- NULL
  data <- checked_data(data)
  formulas <- without_dots(formulas, data)
  formula <- without_dots(list(formula = formula), data)$formula
  env <- shared_environment(formulas, data)
  if (!is.null(beside$offset) && !is.null(tryCatch(eval(beside$offset, data, env), error = identity))) {
    formulas$formula <- with_offset(formulas$formula, beside$offset)
  }

  variables <- variables_of(formulas)
  found <- evaluate_variables(variables$calls, data, env, beside, na.action)
  layout <- lay_out(found$frame, variables, formula, options[["family"]], contrasts)
  list(
    formula = formula,
    written = formula,
    formulas = formulas,
    environment = env,
    options = without_gaps(options),
    shown = spelt$shown,
    model = found$frame,
    data = found$data,
    predvars = found$predvars,
    sources = found$sources,
    size = found$size,
    positions = found$positions,
    clusters = found$clusters,
    na.action = attr(found$frame, "na.action"),
    layout = layout,
    contrasts = layout$contrasts,
    aliases = aliases_of(layout, variables$calls, formula)
  )
}

# The arguments of the Python function. The weights and the clusters are columns of the table.
request_of <- function(model) {
  columns <- python_columns(model$model, model$layout)
  texts <- python_formulas(model$formulas, model$layout)
  options <- c(model$options, texts[-1])
  if (!model$layout$trials_in_weights && !is.null(model$model[["(weights)"]])) {
    columns[["(weights)"]] <- model$model[["(weights)"]]
    options$weights <- "(weights)"
  }
  if (length(model$clusters)) {
    options$groups <- paste0("(groups ", seq_along(model$clusters), ")")
    columns[options$groups] <- model$clusters
  }
  list(formula = texts$formula, table = pack_table(columns, attr(model$model, "row.names")), options = options)
}

estimated <- function(model) {
  request <- request_of(model)
  as_fit(
    model,
    python(
      "fit",
      formula = request$formula,
      table = request$table,
      priors = model$priors,
      options = request$options,
      .aliases = model$aliases
    )
  )
}

as_fit <- function(model, result) {
  model <- unclass(model)
  model$coefficients <- stats::setNames(as_missing(as.vector(result$coefficients)), unlist(result$names))
  model$used <- as.integer(result$rows)
  model$rows <- take_rows(attr(model$model, "row.names"), model$used)
  model$missing <- length(model$na.action) + result$missing
  model$live <- list2env(result["fit"], parent = emptyenv())
  facts <- c("blocks", "family", "link", "method", "converged", "saved")
  model[facts] <- result[facts]
  structure(model, class = "propreg")
}

# The same model on the same rows, under other options.
refitted <- function(object, ...) {
  object <- with_frame(object)
  object$options <- utils::modifyList(object$options, list(...))
  estimated(object)
}

with_frame <- function(object) {
  if (is.null(object$model)) {
    refuse("This fit was stored without its model frame. Fit it again: update(fit).")
  }
  object
}
