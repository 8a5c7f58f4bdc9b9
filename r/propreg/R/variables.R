# The user's variables, of which the model frame's are functions. Effects and means are in terms of these.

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
