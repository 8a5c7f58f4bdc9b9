# The one door to Python, whose side is propreg/bridges/r.py.

session <- new.env(parent = emptyenv())

refuse <- function(...) stop(errorCondition(paste0(...), class = "propreg_error"))

python <- function(.action, ...) {
  if (is.null(session$run)) {
    session$run <- tryCatch(reticulate::import("propreg.bridges.r")$run, error = function(error) {
      refuse(
        "The Python package propreg could not be loaded. Install it with pip, then restart R and set ",
        "RETICULATE_PYTHON to that Python before the first fit. Python said: ", conditionMessage(error)
      )
    })
  }
  result <- session$run(.action, list(...))
  for (each in result$warnings) {
    warning(warningCondition(each[[2]], class = c(paste0("propreg_", each[[1]]), "propreg_warning")))
  }
  if (!is.null(result$error)) refuse(result$error)
  result$value
}

as_python <- function(object) {
  if (!inherits(object, "propreg")) refuse("`object` must be a fit from propreg().")
  # saveRDS() keeps the bytes of the saved fit, but not the pointer to the live one.
  if (reticulate::py_is_null_xptr(object$live$fit)) object$live$fit <- python("restore", saved = object$saved)
  object$live$fit
}

member <- function(object, .name, ..., table = NULL) {
  python("member", fit = as_python(object), name = .name, options = without_gaps(list(...)), table = table)
}

# A logical NA would reach Python as True.
without_gaps <- function(options) {
  for (name in names(Filter(function(x) is.atomic(x) && anyNA(x), options))) refuse("`", name, "` must not be NA.")
  options
}

# With set.seed() in force, results repeat as those of R's own functions do.
seed_or_drawn <- function(seed) if (is.null(seed)) sample.int(.Machine$integer.max, 1) else seed

no_more_arguments <- function(...) {
  if (...length()) refuse("Unknown argument: ", toString(c(...names(), "one without a name")[1]), ".")
}
