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

# Whether a variable is computed from plain columns of the user's, which effects and means can set.
is_settable <- function(object, name) {
  sources <- object$sources[[name]]
  length(sources) > 0 &&
    all(vapply(sources, function(each) !is.null(object$data[[each]]) && is_plain(object$data[[each]]), TRUE))
}

# The terms, such as rank(x), whose value in a row depends on the other rows. They show it when the rows at either
# end of their range are evaluated alone.
entangled_terms <- function(object) {
  is_entangled <- function(name) {
    fitted <- object$model[[name]]
    comparable <- function(x) if (is_categorical(x)) as.character(x) else as_numbers(x)
    ranked <- order(comparable(fitted)[seq_len(NROW(fitted))])
    !all(vapply(
      list(utils::head(ranked, 3), utils::tail(ranked, 3)),
      function(rows) {
        alone <- tryCatch(
          suppressWarnings(evaluate_new(object, name, object$data[rows, , drop = FALSE])),
          propreg_error = function(error) NULL
        )
        isTRUE(all.equal(comparable(alone), comparable(take_rows(fitted, rows))))
      },
      TRUE
    ))
  }
  if (is.null(object$live$entangled)) {
    computed <- Filter(
      function(name) is.call(object$predvars[[name]]) && is_settable(object, name),
      names(object$predvars)[-1]
    )
    object$live$entangled <- Filter(is_entangled, as.character(computed))
  }
  object$live$entangled
}

entangled_text <- function(terms) paste0("The value of ", toString(terms), " in a row depends on the other rows")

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
  if (length(terms <- entangled_terms(object))) {
    caution(entangled_text(terms), ", so it is not on the fitted scale in `newdata`. Make it a column of the data.")
  }
  layout <- object$layout
  values <- new_variables(object, newdata, layout$groupings)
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

# The Python fit as a function of the user's variables: whenever it is given rows, R evaluates the terms.
in_user_variables <- function(object, check = TRUE) {
  settable <- Filter(function(name) is_settable(object, name), as.character(names(object$predvars)))
  if (!any(vapply(object$predvars[settable], is.call, TRUE))) {
    return(live_fit(object))
  }
  if (check && length(terms <- entangled_terms(object))) {
    refuse(entangled_text(terms), ", so its variables cannot be set. Make it a column of the data, and refit.")
  }
  if (object$layout$trials_in_weights) {
    settable <- setdiff(settable, object$layout$response)
  }
  evaluate <- function(table) {
    tryCatch(
      {
        newdata <- unpack_table(table)
        present <- Filter(function(name) has_sources(object, name, newdata), settable)
        values <- suppressWarnings(sapply(
          present,
          function(name) evaluate_new(object, name, newdata),
          simplify = FALSE
        ))
        list(table = pack_table(python_columns(values, object$layout), seq_len(nrow(newdata))))
      },
      propreg_error = function(error) list(error = conditionMessage(error))
    )
  }
  sources <- lapply(settable, function(name) {
    list(as.list(object$layout$columns[[name]]), as.list(object$sources[[name]]))
  })
  columns <- lapply(unclass(object$data)[unique(unlist(object$sources[settable]))], take_rows, object$used)
  ask(object, "in_user_variables", table = pack_table(columns, object$rows), sources = sources, evaluate = evaluate)
}

as_python <- function(object) {
  fit <- in_user_variables(checked_fit(object), check = FALSE)
  if (identical(fit, live_fit(object))) {
    return(fit)
  }
  texts <- lapply(object$formulas, function(formula) {
    as_written <- function(variable, role) {
      coded <- object$layout$coded[[variable_name(variable)]]
      if (role == "term" && is_call_to(coded, "C")) replace(coded, 2, list(variable)) else variable
    }
    python_text(as.call(as.list(map_formula(formula, as_written))))
  })
  ask(object, "portable", texts = texts, .fit = fit)
}
