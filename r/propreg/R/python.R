# The one door to Python, whose side is the folder propreg/bridges/r.

session <- new.env(parent = emptyenv())

# The package carries the Python project's source, so no registry is ever asked for a package of this name.
python_source <- function() system.file("python", package = "propreg")

.onLoad <- function(libname, pkgname) {
  path <- sub("^/*", "/", normalizePath(python_source(), winslash = "/", mustWork = FALSE))
  address <- gsub("%2F", "/", utils::URLencode(path, reserved = TRUE, repeated = TRUE), fixed = TRUE)
  # The dependencies have wheels for these versions on every platform.
  reticulate::py_require(paste0("propreg @ file://", sub("^/(.)%3A", "/\\1:", address)), ">=3.11,<3.14")
  options(marginaleffects_model_classes = union(getOption("marginaleffects_model_classes"), "propreg"))
}

open_door <- function() {
  tryCatch(reticulate::import("propreg.bridges.r.door")$run, error = function(error) {
    if (!reticulate::py_available()) {
      refuse(
        "Python could not be set up, which needs the internet the first time. To use a Python of your own, run ",
        "`pip install ",
        shQuote(python_source()),
        "` in it and name it in RETICULATE_PYTHON. reticulate said: ",
        conditionMessage(error)
      )
    }
    refuse(
      "reticulate has chosen the Python at ",
      reticulate::py_exe(),
      ", which lacks this version of propreg. Either run `",
      shQuote(reticulate::py_exe()),
      " -m pip install ",
      shQuote(python_source()),
      "`, or restart R and run ",
      "Sys.setenv(RETICULATE_PYTHON = \"managed\") first, to have one set up for you. Python said: ",
      conditionMessage(error)
    )
  })
}

# `.aliases` pairs each variable's text in Python's formula with its name in R, for messages and labels.
python <- function(.action, ..., .aliases = NULL) {
  if (is.null(session$run)) {
    session$run <- open_door()
  }
  arguments <- list(...)
  if (!is.null(arguments[["options"]])) {
    arguments$options <- as_dict(arguments$options)
  }
  result <- session$run(.action, as_dict(arguments), .aliases)
  for (each in result$warnings) {
    caution(each[[2]], kind = each[[1]])
  }
  if (!is.null(result$error)) {
    refuse(result$error)
  }
  result$value
}

# An empty list reaches Python as a dict only if it has names.
as_dict <- function(items) stats::setNames(items, as.character(names(items)))

# The Python fit whose variables are the columns of the model frame.
live_fit <- function(object) {
  # saveRDS() keeps the bytes of the saved fit, but not the pointer to the live one.
  if (reticulate::py_is_null_xptr(object$live$fit)) {
    object$live$fit <- python("restore", saved = object$saved)
  }
  object$live$fit
}

ask <- function(.object, .action, ..., .fit = live_fit(.object)) {
  python(.action, fit = .fit, ..., .aliases = .object$aliases)
}

# The numbers that a member of the Python fit gives.
member <- function(.object, .name, ..., table = NULL) {
  as_missing(ask(.object, "member", name = .name, options = without_gaps(list(...)), table = table))
}

as_missing <- function(values) replace(values, is.nan(values), NA)

# A logical NA would reach Python as True.
without_gaps <- function(options) {
  for (name in names(options)) {
    if (is.atomic(options[[name]]) && anyNA(options[[name]])) refuse("`", name, "` must not be NA.")
  }
  options
}

# A family's `parameters`, whether it is for `counts`, and whether it is `robust`.
family_facts <- function(name) {
  if (is.null(session$families[[name]])) {
    session$families[[name]] <- python("family", name = name)
  }
  session$families[[name]]
}
