# The model frame: every variable of every formula, evaluated as lm() evaluates them.

checked_data <- function(data) {
  if (!is.null(data) && !is.environment(data) && (!is.list(data) || is.null(names(data)))) {
    refuse("`data` must be a data frame, or a named list of columns.")
  }
  data
}

# The distinct variables by name, with the response first, and the names of those that have each role.
variables_of <- function(formulas) {
  response <- response_of(formulas$formula)
  found <- stats::setNames(list(response), variable_name(response))
  roles <- list()
  for (formula in formulas) {
    map_formula(formula, function(variable, role) {
      name <- variable_name(variable)
      found[[name]] <<- variable
      roles[[role]] <<- c(roles[[role]], name)
      variable
    })
  }
  list(calls = found, roles = lapply(roles, unique))
}

# model.frame() takes one environment, but each formula means the names of its own.
shared_environment <- function(formulas, data) {
  main <- environment(formulas$formula)
  if (all(vapply(formulas, function(each) identical(environment(each), main), TRUE))) {
    return(main)
  }
  shared <- new.env(parent = main)
  for (formula in formulas) {
    for (name in setdiff(all.names(formula), names(data))) {
      if (is.null(value <- get0(name, environment(formula)))) {
        next
      }
      if (!identical(shared[[name]] %or% value, value)) {
        refuse("`", name, "` means different things where the formulas were written. Rename one of them.")
      }
      shared[[name]] <- value
    }
  }
  shared
}

# R's own error, or a better one if a name is nowhere to be found.
refuse_evaluation <- function(error, calls, data, env) {
  if (inherits(error, "propreg_error")) {
    stop(error)
  }
  for (call in calls) {
    for (name in setdiff(names_in(call), names(data))) {
      lacking <- !exists(name, env) && grepl(name, conditionMessage(error), fixed = TRUE)
      if (lacking || (is.name(call) && is.function(get0(name, env)))) {
        if (is.null(data)) {
          refuse("`", name, "` was not found. Give `data`.")
        }
        refuse_unknown("column of `data`", name, names(data))
      }
    }
  }
  refuse("R could not evaluate the model's variables: ", conditionMessage(error))
}

# `weights` or `groups`: values for each row, or a column's name.
for_each_row <- function(value, argument, data, size) {
  if (is_string(value)) {
    value <- data[[value]] %or% refuse("`", argument, "` names the column `", value, "`, which the data lack.")
  }
  if (!is.null(value) && NROW(value) != size) {
    refuse("`", argument, "` has ", NROW(value), " values, but the data have ", size, " rows.")
  }
  value
}

# One or two columns of clusters: as for `weights`, or a list, two names, a matrix or ~ a + b.
cluster_columns <- function(value, data, size) {
  if (inherits(value, "formula")) {
    value <- lapply(summands(right_side(value)), eval, data, environment(value))
  }
  if (is.matrix(value)) {
    value <- as.data.frame(value)
  }
  if (is.character(value) && length(value) == 2 && size != 2) {
    value <- as.list(value)
  }
  if (!is.null(value)) {
    lapply(if (is.list(value)) unname(as.list(value)) else list(value), for_each_row, "groups", data, size)
  }
}

has_gaps <- function(x) if (is.object(x) && !is.factor(x)) any(is.na(x)) else anyNA(x)

# R's own actions copy the whole frame even when nothing is missing.
sparing <- function(action) {
  action <- match.fun(action %or% stats::na.pass)
  if (!identical(action, stats::na.omit) && !identical(action, stats::na.exclude)) {
    return(action)
  }
  function(frame) if (any(vapply(frame, has_gaps, TRUE))) action(frame) else frame
}

# The `frame`; its rows' `clusters`; the user's variables on its rows, as `data`; and `predvars`, the calls that give
# each column for new rows. `beside` holds the unevaluated subset, weights and groups.
evaluate_variables <- function(calls, data, env, beside, na.action) {
  if (is.list(data) && anyDuplicated(names(data))) {
    twice <- intersect(names(data)[duplicated(names(data))], unlist(lapply(calls, names_in)))
    if (length(twice)) refuse("The data have several columns named `", twice[1], "`. Drop or rename the duplicates.")
  }
  in_data <- function(expression) eval(expression, data, env)
  tryCatch(
    {
      size <- NROW(suppressWarnings(in_data(calls[[1]])))
      clusters <- cluster_columns(in_data(beside$groups), data, size)
      frame <- do.call(
        stats::model.frame,
        without_nulls(list(
          formula_of(list(calls[[1]], sum_of(unname(calls[-1])) %or% 1), env),
          data = if (!is.null(data)) quote(data),
          subset = in_data(beside$subset),
          weights = for_each_row(in_data(beside$weights), "weights", data, size),
          row = seq_len(size),
          na.action = sparing(na.action),
          drop.unused.levels = TRUE
        ))
      )
    },
    error = function(error) refuse_evaluation(error, c(calls, beside), data, env)
  )
  if (!nrow(frame)) {
    refuse("No rows are left once `subset` is applied and those with missing values are dropped.")
  }
  rows <- frame[["(row)"]]
  frame[["(row)"]] <- NULL
  names(frame)[seq_along(calls)] <- names(calls)

  predvars <- stats::setNames(as.list(attr(attr(frame, "terms"), "predvars"))[-1], names(calls))
  wanted <- unique(unlist(lapply(predvars, names_in)))
  values <- lapply(stats::setNames(nm = wanted), function(name) {
    data[[name]] %or% get0(name, if (is.environment(data)) data else env)
  })
  per_row <- values[vapply(values, function(x) !is.null(x) && !is.function(x) && NROW(x) == size, TRUE)]
  predvars <- lapply(predvars, frozen, names(per_row), in_data, size)
  own <- lapply(Filter(function(x) is.atomic(x) || inherits(x, "POSIXlt"), per_row), take_rows, rows)
  list(
    frame = frame,
    clusters = lapply(clusters, take_rows, rows),
    data = new_frame(own, attr(frame, "row.names")),
    size = size,
    positions = rows,
    predvars = predvars,
    sources = lapply(predvars, function(call) Filter(function(name) name %in% names(per_row), names_in(call)))
  )
}

take_rows <- function(x, rows) {
  if (length(rows) == NROW(x) && isFALSE(is.unsorted(rows, strictly = TRUE))) {
    x
  } else if (length(dim(x)) == 2) {
    x[rows, , drop = FALSE]
  } else {
    x[rows]
  }
}

new_frame <- function(columns, rows = .set_row_names(NROW(columns[[1]]))) {
  structure(columns, names = names(columns) %or% character(), class = "data.frame", row.names = rows)
}

# Calls whose arguments are not values, and calls whose value must follow the number of new rows.
left_alone <- c("function", "~", "quote", "with", "local", "{", "::", "$", "@", "length", "nrow", "NROW")
arithmetic <- c("(", "+", "-", "*", "/", "^", "I", "log", "exp", "sqrt")

# R's predvars remember what an outermost poly() or scale() estimated. This also fixes those that lie deeper, and each
# constant and summary, so that I(x - mean(x)) keeps the mean of the fitted data.
frozen <- function(expression, per_row, in_data, size, outermost = TRUE) {
  value_of <- function(part) tryCatch(suppressWarnings(in_data(part)), error = function(error) NULL)
  if (!is.language(expression) || (is.name(expression) && as.character(expression) %in% c("", per_row))) {
    return(expression)
  }
  varies <- any(names_in(expression) %in% per_row)
  if (
    !outermost &&
      !(varies && is_call_to(expression, c(left_alone, arithmetic))) &&
      !is.null(value <- value_of(expression))
  ) {
    if (is.atomic(value) && NROW(value) != size) {
      return(value)
    }
    if (is.call(expression)) expression <- stats::makepredictcall(value, expression)
  }
  if (!varies || is_call_to(expression, left_alone)) {
    return(expression)
  }
  if (called(expression) == "cut" && identical(value_of(expression[[1]]), base::cut)) {
    expression <- with_breaks(match.call(base::cut.default, expression), value_of)
  }
  as.call(c(expression[[1]], lapply(as.list(expression)[-1], frozen, per_row, in_data, size, FALSE)))
}

# cut(x, 3) splits the range into equal parts, and moves the outer ends out by a thousandth of it.
with_breaks <- function(call, value_of) {
  x <- value_of(call$x)
  count <- value_of(call$breaks)
  if (is.numeric(x) && is.numeric(count) && length(count) == 1) {
    ends <- range(x, na.rm = TRUE)
    call$breaks <- seq.int(ends[1], ends[2], length.out = count + 1) + c(-1, numeric(count - 1), 1) * diff(ends) / 1000
  }
  call
}
