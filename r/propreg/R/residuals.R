# Residuals and influence, as betareg defines them.

residual_types <- c("quantile", "pearson", "response", "deviance", "weighted", "sweighted", "sweighted2")

# A value for each row that Python fitted, spread over the model frame's rows. Those of weight 0 get `otherwise`.
on_frame_rows <- function(object, values, otherwise = 0) {
  rows <- attr(object$model, "row.names") %or% object$rows
  whole <- matrix(otherwise, length(rows), NCOL(values), dimnames = list(NULL, colnames(values)))
  whole[object$used %or% seq_along(rows), ] <- as_missing(values)
  by_row(object, if (is.matrix(values)) whole else whole[, 1], list(names = rows))
}

residuals.propreg <- function(object, type = "quantile", seed = 0, newdata = NULL, ...) {
  no_more_arguments(...)
  type <- one_of(if (identical(type, "raw")) "response" else type, "type", residual_types)
  if (is.null(newdata) && !type %in% c("quantile", "response")) {
    return(on_frame_rows(object, ask(object, "weighted_residuals", kind = type)))
  }
  rows <- new_rows(object, newdata)
  values <- member(object, "residuals", type = if (type == "response") "raw" else type, seed = seed, table = rows$table)
  by_row(object, values, rows, is.null(newdata))
}

hatvalues.propreg <- function(model, ...) {
  no_more_arguments(...)
  on_frame_rows(model, ask(model, "hat_values"))
}

cooks.distance.propreg <- function(model, ...) {
  no_more_arguments(...)
  on_frame_rows(model, ask(model, "cooks_distances"))
}
