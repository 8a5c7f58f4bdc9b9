# New rows: from the user's variables to the columns that Python fitted.

as_frame <- function(data, argument) {
  if (is.data.frame(data)) {
    return(data)
  }
  if (!is.list(data) || is.null(names(data)) || length(unique(vapply(data, NROW, 0))) != 1) {
    refuse("`", argument, "` must be a data frame, or a named list of columns of one length.")
  }
  new_frame(data)
}

# One variable of the model frame on new rows.
evaluate_new <- function(object, name, newdata) {
  call <- object$predvars[[name]]
  sources <- object$sources[[name]]
  if (!length(sources)) {
    refuse(
      "The term ",
      name,
      " uses no column of the data, so it has no value for new rows. Make it a column, and refit."
    )
  }
  for (lacking in setdiff(sources, names(newdata))) {
    if (is.null(object$data[[lacking]])) {
      refuse(
        "The term ",
        name,
        " reads from `",
        lacking,
        "`, so it has no value for new rows. Name columns alone, and give `data`."
      )
    }
    refuse(
      "`newdata` lacks the column `",
      lacking,
      "`, which the model uses. Add it, or rename one of those it has: ",
      toString(names(newdata), width = 400),
      "."
    )
  }
  if (is.name(call)) {
    return(if (is.factor(object$data[[name]])) newdata[[name]] else like(newdata[[name]], object$data[[name]]))
  }
  columns <- sapply(sources, function(each) like(newdata[[each]], object$data[[each]]), simplify = FALSE)
  # relevel(factor(g), "b") needs all its levels, so a fitted row of each goes along.
  fitted <- object$model[[name]]
  anchors <- if (is.factor(fitted) && is_settable(object, name)) which(!duplicated(fitted))
  size <- length(anchors) + nrow(newdata)
  value <- tryCatch(
    {
      if (length(anchors)) {
        columns <- Map(function(new, old) c(like(old[anchors], new), new), columns, object$data[sources])
      }
      if (size) eval(call, columns, object$environment) else take_rows(fitted, integer())
    },
    error = function(error) refuse("R could not evaluate ", name, " on the new rows: ", conditionMessage(error))
  )
  if (NROW(value) != size) {
    refuse("The term ", name, " gives ", NROW(value), " values for ", size, " new rows.")
  }
  take_rows(value, length(anchors) + seq_len(nrow(newdata)))
}

has_sources <- function(object, name, newdata) {
  length(object$sources[[name]]) > 0 && all(object$sources[[name]] %in% names(newdata))
}

# The right sides' variables on new rows. Those that are `optional` are left out if their columns are.
new_variables <- function(object, newdata, optional) {
  wanted <- Filter(function(name) !name %in% optional || has_sources(object, name, newdata), names(object$predvars)[-1])
  sapply(wanted, function(name) evaluate_new(object, name, newdata), simplify = FALSE)
}

# What Python needs to predict for `newdata`, or for the rows of the model frame: a `table`, which is NULL for the
# rows that it holds already, and the rows' `names`.
new_rows <- function(object, newdata, response = TRUE) {
  if (is.null(newdata)) {
    if (is.null(object$model) || length(object$rows) == nrow(object$model)) {
      return(list(names = object$rows))
    }
    rows <- attr(object$model, "row.names")
    return(list(names = rows, table = pack_table(python_columns(object$model, object$layout), rows)))
  }
  newdata <- as_frame(newdata, "newdata")
  rows <- attr(newdata, "row.names")
  if (is.null(object$model)) {
    # In a fit that the first release stored, Python evaluates the terms.
    return(list(names = rows, table = pack_table(unclass(newdata)[intersect(object$variables, names(newdata))], rows)))
  }
  layout <- object$layout
  values <- new_variables(object, newdata, layout$groupings)
  if (length(terms <- entangled_terms(object))) {
    caution(entangled_text(terms), ", so it is not on the fitted scale in `newdata`. Make it a column of the data.")
  }
  if (response) {
    values <- c(values, new_response(object, newdata))
  }
  list(names = rows, table = pack_table(python_columns(values, layout), rows))
}

# The response of new rows, or nothing if they lack it. Python says so where it needs one.
new_response <- function(object, newdata) {
  name <- object$layout$response
  values <- if (has_sources(object, name, newdata)) stats::setNames(list(evaluate_new(object, name, newdata)), name)
  if (!object$layout$trials_in_weights) {
    return(values)
  }
  weights <- object$call[["weights"]]
  if (is_string(weights)) {
    weights <- as.name(weights)
  }
  if (length(names_in(weights)) && all(names_in(weights) %in% names(newdata))) {
    stats::setNames(
      list(values[[1]] %or% numeric(nrow(newdata)), eval(weights, newdata, object$environment)),
      c(name, "(weights)")
    )
  }
}

# Rows that na.exclude left out come back as NA.
by_row <- function(object, values, rows, fitted = TRUE) {
  if (is.matrix(values)) {
    rownames(values) <- rows$names
  } else {
    values <- stats::setNames(as.vector(values), rows$names)
  }
  if (fitted) stats::naresid(object$na.action, values) else values
}

# Values of the rows that Python fitted, spread over the model frame's rows. The rest, such as those of weight 0, get
# `others`.
on_frame_rows <- function(object, values, others = 0) {
  rows <- attr(object$model, "row.names") %or% object$rows
  used <- object$used %or% seq_along(rows)
  whole <- matrix(NA_real_, length(rows), NCOL(values), dimnames = list(NULL, colnames(values)))
  whole[used, ] <- as_missing(values)
  if (length(used) < length(rows)) {
    whole[-used, ] <- others
  }
  by_row(object, if (is.matrix(values)) whole else whole[, 1], list(names = rows))
}

# compute(table) for `newdata`, or for the model frame. Its rows that were not fitted count as new ones, and are NA if
# they have no such value, as when they have no trials.
for_rows <- function(object, newdata, compute) {
  if (!is.null(newdata)) {
    rows <- new_rows(object, newdata)
    return(by_row(object, compute(rows$table), rows, fitted = FALSE))
  }
  not_fitted <- function() {
    frame <- object$model[-object$used, , drop = FALSE]
    table <- pack_table(python_columns(frame, object$layout), attr(frame, "row.names"))
    tryCatch(of_any_levels(compute(table)), propreg_error = function(error) NA)
  }
  on_frame_rows(object, compute(NULL), not_fitted())
}
