# Errors, warnings, and the checks of arguments that several functions share.

refuse <- function(...) stop(errorCondition(paste0(...), class = "propreg_error"))

caution <- function(..., kind = "DataWarning") {
  warning(warningCondition(paste0(...), class = c(paste0("propreg_", kind), "propreg_warning")))
}

`%or%` <- function(value, otherwise) if (is.null(value)) otherwise else value

is_string <- function(x) is.character(x) && length(x) == 1 && !is.na(x)

without_nulls <- function(items) items[!vapply(items, is.null, TRUE)]

# Python words the message, with the nearest of the valid names.
refuse_unknown <- function(kind, name, valid) python("unknown", kind = kind, name = name, valid = as.list(valid))

one_of <- function(value, argument, valid) {
  if (!is_string(value)) {
    refuse("`", argument, "` must be one of ", toString(dQuote(valid, FALSE)), ".")
  }
  if (!value %in% valid) {
    refuse_unknown(paste0("`", argument, "`"), value, valid)
  }
  value
}

flag <- function(value, argument) {
  if (!isTRUE(value) && !isFALSE(value)) {
    refuse("`", argument, "` must be TRUE or FALSE.")
  }
  value
}

alpha_of <- function(level) {
  if (!is.numeric(level) || length(level) != 1 || !isTRUE(level > 0 && level < 1)) {
    refuse("`level` must be a number between 0 and 1, such as 0.95.")
  }
  1 - level
}

checked_fit <- function(object, argument = "object") {
  if (!inherits(object, "propreg")) {
    refuse("`", argument, "` must be a fit from propreg().")
  }
  object
}

no_more_arguments <- function(...) {
  if (...length()) {
    name <- c(...names(), "")[1]
    if (is.na(name) || !nzchar(name)) {
      refuse("There is an argument too many. Give each its name.")
    }
    refuse_unknown("argument", name, setdiff(names(formals(sys.function(sys.parent()))), "..."))
  }
}

# With set.seed() in force, results repeat as those of R's own functions do.
seed_or_drawn <- function(seed) seed %or% sample.int(.Machine$integer.max, 1)
