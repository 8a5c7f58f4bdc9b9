# The one door to Python, whose side is the folder propreg/bridges/r.

session <- new.env(parent = emptyenv())

# The package carries the Python project's source, so no registry is ever asked for a package of this name.
python_source <- function() system.file("python", package = "propreg")

# A copy of the package's folder that has lost its symbolic links carries none.
has_source <- function() nzchar(system.file("python", "propreg", "api.py", package = "propreg"))

file_url <- function(path) {
  path <- sub("^/*", "/", normalizePath(path, winslash = "/"))
  escaped <- gsub("%2F", "/", utils::URLencode(path, reserved = TRUE, repeated = TRUE), fixed = TRUE)
  # A Windows drive keeps its colon.
  paste0("file://", sub("^/(.)%3A", "/\\1:", escaped))
}

.onLoad <- function(libname, pkgname) {
  if (has_source()) {
    # The dependencies have wheels for these versions on every platform.
    reticulate::py_require(paste("propreg @", file_url(python_source())), ">=3.11,<3.14")
  }
  options(marginaleffects_model_classes = union(getOption("marginaleffects_model_classes"), "propreg"))
}

open_door <- function() {
  tryCatch(reticulate::import("propreg.bridges.r.door")$run, error = function(error) {
    refuse(setup_advice(), " Python said: ", conditionMessage(error))
  })
}

setup_advice <- function() {
  if (!has_source()) {
    return(paste(
      "This copy of the R package lacks the Python source. Install it from a clone that has its symbolic links, or",
      "run `pip install .` in the clone and name that Python in RETICULATE_PYTHON."
    ))
  }
  install <- paste("pip install", shQuote(python_source()))
  if (!reticulate::py_available()) {
    return(paste0(
      "Python could not be set up, which needs the internet the first time. To use a Python of your own, run `",
      install,
      "` with it and name it in RETICULATE_PYTHON."
    ))
  }
  paste0(
    "reticulate has chosen the Python at ",
    reticulate::py_exe(),
    ", which lacks this version of propreg. Either run `",
    install,
    "` with it, or restart R and run Sys.setenv(RETICULATE_PYTHON = \"managed\") to have one set up for you."
  )
}

# pandas 3 keeps text in these arrays, which reticulate 1.46 does not convert. Without this, the tables of as_python()
# lose their labels.
py_to_r.pandas.arrays.ArrowStringArray <- function(x) {
  cells <- reticulate::py_to_r(reticulate::r_to_py(x)$tolist())
  vapply(cells, function(cell) if (is.character(cell)) cell else NA_character_, "", USE.NAMES = FALSE)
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
