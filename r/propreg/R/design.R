# The model's terms, frame and design, as other packages expect them of lm().

# The name that Python has for a submodel's parameter, if it has a formula or is betareg's constant precision.
parameter_of <- function(object, model) {
  parameters <- unique(c("mu", setdiff(object$blocks, "groups")))
  parameters[block_names(parameters) == one_of(block_names(model), "model", block_names(parameters))]
}

side_of <- function(object, model) sides_of(with_frame(object)$formulas)[[parameter_of(object, model)]] %or% 1

terms.propreg <- function(x, model = "mean", ...) {
  side <- fixed_part(side_of(x, model), x$environment) %or% 1
  terms <- stats::terms(formula_of(list(response_of(x$formulas$formula), side), x$environment))
  names <- vapply(as.list(attr(terms, "variables"))[-1], variable_name, "")
  structure(
    terms,
    predvars = as.call(c(quote(list), unname(x$predvars[names]))),
    dataClasses = vapply(unclass(x$model)[names], stats::.MFclass, "")
  )
}

model.frame.propreg <- function(formula, ...) {
  no_more_arguments(...)
  frame <- with_frame(formula)$model
  attr(attr(frame, "terms"), "dataClasses") <- vapply(frame, stats::.MFclass, "")
  frame
}

model.matrix.propreg <- function(object, model = "mean", data = NULL, ...) {
  no_more_arguments(...)
  terms <- stats::delete.response(terms(object, model))
  names <- vapply(as.list(attr(terms, "variables"))[-1], variable_name, "")
  frame <- object$model[names]
  if (!is.null(data)) {
    data <- as_frame(data, "data")
    frame <- new_frame(
      Map(fitted_levels, lapply(names, evaluate_new, object = object, newdata = data), frame, names),
      attr(data, "row.names")
    )
    names(frame) <- names
  }
  # R's own names for the variables, by which model.matrix() finds them.
  names(frame) <- vapply(
    as.list(attr(terms, "variables"))[-1],
    function(each) paste(deparse(each, 500, is.call(each)), collapse = " "),
    ""
  )
  contrasts <- without_nulls(stats::setNames(as.list(object$contrasts)[names], names(frame)))
  stats::model.matrix(terms, structure(frame, terms = terms), if (length(contrasts)) contrasts)
}

fitted_levels <- function(values, fitted, name) {
  if (!is.factor(fitted) && !is.character(fitted)) {
    return(values)
  }
  fitted <- as.factor(fitted)
  values <- like(values, fitted)
  if (length(unseen <- setdiff(levels(values), levels(fitted)))) {
    refuse(name, " has a level that the fit has not seen: ", toString(unseen, width = 200), ".")
  }
  values
}

# The user's variables that a submodel's terms, smooths and offsets use.
covariates_of <- function(object, model = "mean", roles = c("term", "smooth", "offset")) {
  found <- character()
  map_variables(side_of(object, model), object$environment, function(variable, role) {
    if (role %in% roles) {
      found <<- union(found, object$sources[[variable_name(variable)]])
    }
    variable
  })
  found
}

# The user's variables on the rows of the model frame, without the levels that none of them has.
fitted_data <- function(object) {
  data <- with_frame(object)$data
  unused <- vapply(data, function(x) is.factor(x) && anyNA(match(levels(x), x)), TRUE)
  data[unused] <- lapply(data[unused], droplevels)
  data
}
