# R's formulas and columns, in the form that the Python side reads.

as_frame <- function(data, argument) {
  if (is.data.frame(data)) {
    return(data)
  }
  if (!is.list(data) || is.null(names(data)) || length(unique(vapply(data, NROW, 0))) != 1) {
    refuse("`", argument, "` must be a data frame, or a named list of columns of one length.")
  }
  structure(data, class = "data.frame", row.names = .set_row_names(NROW(data[[1]])))
}

as_formula <- function(formula, argument, env) {
  if (is.character(formula) && length(formula) == 1) {
    # Unlike as.formula(), this evaluates nothing.
    text <- formula
    formula <- tryCatch(str2lang(text), error = function(error) NULL)
    if (is.call(formula) && identical(formula[[1]], quote(`~`))) {
      formula <- structure(formula, class = "formula", .Environment = env)
    }
  }
  if (!inherits(formula, "formula")) {
    refuse("`", argument, "` must be a formula such as ", if (argument == "formula") "y ", "~ x.")
  }
  if (inherits(formula, "Formula")) stats::formula(formula) else formula
}

# Like substitute(), but it leaves the names of functions alone: a constant may be called `c` or `df`.
with_values <- function(expression, values) {
  if (is.name(expression) && as.character(expression) %in% names(values)) {
    return(values[[as.character(expression)]])
  }
  if (!is.call(expression) || !any(all.vars(expression) %in% names(values))) {
    return(expression)
  }
  as.call(c(expression[[1]], lapply(as.list(expression)[-1], with_values, values)))
}

# What the formulas name outside `data`: as in model.frame(), it is looked for where each was written.
from_environments <- function(formulas, data) {
  found <- list()
  for (formula in formulas) {
    for (name in setdiff(all.vars(formula), c(names(data), "."))) {
      value <- get0(name, environment(formula) %or% globalenv())
      is_builtin <- name %in% c("pi", "T", "F") && identical(value, get(name, baseenv()))
      if (is.atomic(value) && length(value) && !is_builtin) found[[name]] <- value
    }
  }
  found
}

`%or%` <- function(value, otherwise) if (is.null(value)) otherwise else value

formula_text <- function(formula, values) {
  attributes(formula) <- NULL
  code_text(with_values(formula, values))
}

code_text <- function(expression) enc2utf8(deparse1(expression, backtick = TRUE, control = "digits17"))

is_plain <- function(x) is.atomic(x) && NCOL(x) == 1 && !is.complex(x) && !is.raw(x)

pack_column <- function(x, name) {
  if (inherits(x, "POSIXlt")) x <- as.POSIXct(x)
  if (!is_plain(x)) {
    refuse(
      "`", name, "` is a matrix, a list or complex, and must be one plain column. ",
      "Give each column its own name, as in cbind(successes, failures) ~ x + z."
    )
  }
  kind <- if (is.ordered(x)) "ordered" else if (is.factor(x)) "factor" else if (is.character(x)) "text"
  if (is.null(kind)) {
    # Doubles keep an integer NA missing. Dates and times count days and seconds, as they do in lm().
    return(list(kind = if (is.logical(x)) "logical" else "number", values = as.array(as.double(x))))
  }
  if (kind == "text") x <- factor(as.vector(x))
  levels <- levels(x)
  levels[is.na(levels)] <- if ("NA" %in% levels) "<NA>" else "NA"
  list(kind = kind, values = as.array(as.double(unclass(x))), levels = as.list(enc2utf8(levels)))
}

pack_table <- function(data, wanted) {
  # When a name is missing, the other columns go along so that the message can suggest the nearest.
  keep <- names(data) %in% wanted
  if (!all(wanted %in% c(names(data), "pi", "T", "F"))) {
    keep <- keep | (vapply(data, is_plain, TRUE) & !duplicated(names(data)) & !is.na(names(data)))
  }
  columns <- unclass(data)[keep]
  if (twice <- anyDuplicated(names(columns))) {
    refuse("The data have several columns named `", names(columns)[twice], "`. Drop or rename the duplicates.")
  }
  rows <- attr(data, "row.names")
  list(
    names = as.list(enc2utf8(as.character(names(columns)))),
    columns = unname(Map(pack_column, columns, names(columns))),
    numbered = is.integer(rows),
    rows = if (is.integer(rows)) as.array(rows) else as.list(enc2utf8(rows))
  )
}

# R keeps a factor's contrasts outside the formula. This is the call to C() that says the same inside it.
contrast_call <- function(x, name) {
  variable <- as.name(name)
  given <- stats::contrasts(x)
  n <- as.double(nlevels(x))
  base <- as.double(which.min(rowSums(abs(given))))
  candidates <- list(
    list(stats::contr.treatment(levels(x), base), call("C", variable, quote(contr.treatment), base = base)),
    list(stats::contr.treatment(n, base), call("C", variable, call("contr.treatment", n, base = base))),
    list(stats::contr.sum(n), call("C", variable, quote(contr.sum))),
    list(stats::contr.helmert(n), call("C", variable, quote(contr.helmert))),
    list(if (n <= 20) stats::contr.poly(n), call("C", variable, quote(contr.poly)))
  )
  for (each in candidates) {
    if (isTRUE(all.equal(unname(given), unname(each[[1]]))) && identical(colnames(given), colnames(each[[1]]))) {
      return(each[[2]])
    }
  }
  refuse(
    "`", name, "` has contrasts of its own making. Set them with contr.treatment, contr.sum, contr.helmert or ",
    "contr.poly, or put the columns of model.matrix() in the data."
  )
}

warn_of_contrast_option <- function() {
  if (!identical(as.character(getOption("contrasts")), c("contr.treatment", "contr.poly"))) {
    message <- "propreg does not read options(contrasts). Use contrasts() on a factor, or C() in the formula."
    warning(warningCondition(message, class = "propreg_warning"))
  }
}
