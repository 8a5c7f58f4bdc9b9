# Residuals and influence, as betareg defines them.

residual_types <- c("quantile", "pearson", "response", "deviance", "weighted", "sweighted", "sweighted2")

residuals.propreg <- function(object, type = "quantile", seed = 0, newdata = NULL, ...) {
  no_more_arguments(...)
  type <- one_of(if (identical(type, "raw")) "response" else type, "type", residual_types)
  if (is.null(newdata) && !type %in% c("quantile", "response")) {
    weights <- if (!isTRUE(object$layout$trials_in_weights)) object$model[["(weights)"]][object$used]
    weights <- if (!is.null(weights)) as.array(as_numbers(weights))
    return(on_frame_rows(object, ask(object, "weighted_residuals", kind = type, weights = weights)))
  }
  type <- if (type == "response") "raw" else type
  for_rows(object, newdata, function(table) member(object, "residuals", type = type, seed = seed, table = table))
}

hatvalues.propreg <- function(model, ...) {
  no_more_arguments(...)
  on_frame_rows(model, ask(model, "hat_values"))
}

cooks.distance.propreg <- function(model, ...) {
  no_more_arguments(...)
  on_frame_rows(model, ask(model, "cooks_distances"))
}
