# Columns on their way to Python and back.

is_plain <- function(x) (is.atomic(x) || inherits(x, "POSIXlt")) && NCOL(x) == 1 && !is.complex(x) && !is.raw(x)

is_categorical <- function(x) (is.factor(x) || is.character(x) || is.logical(x)) && NCOL(x) == 1

# Doubles keep an integer NA missing. Dates and times count days and seconds, as they do in lm().
as_numbers <- function(x) if (is.object(x)) replace(as.double(x), is.na(x), NA) else as.double(x)

pack_column <- function(x, name) {
  if (!is_plain(x)) {
    refuse("`", name, "` must hold numbers, text, a factor or TRUE and FALSE, one for each row.")
  }
  kind <- if (is.ordered(x)) {
    "ordered"
  } else if (is.factor(x)) {
    "factor"
  } else if (is.character(x)) {
    "text"
  }
  if (is.null(kind)) {
    return(list(kind = if (is.logical(x)) "logical" else "number", values = as.array(as_numbers(x))))
  }
  if (kind == "text") {
    x <- factor(replace(as.vector(unclass(x)), is.na(x), NA))
  }
  levels <- levels(x)
  levels[is.na(levels)] <- if ("NA" %in% levels) "<NA>" else "NA"
  list(kind = kind, values = as.array(as.double(unclass(x))), levels = as.list(enc2utf8(levels)))
}

pack_table <- function(columns, rows) {
  if (twice <- anyDuplicated(names(columns))) {
    refuse("Two variables are named `", names(columns)[twice], "`. Rename one.")
  }
  list(
    names = as.list(enc2utf8(as.character(names(columns)))),
    columns = unname(Map(pack_column, columns, names(columns))),
    numbered = is.integer(rows),
    rows = if (is.integer(rows)) as.array(rows) else as.list(enc2utf8(rows))
  )
}

unpack_column <- function(column) {
  values <- as_missing(as.vector(column$values))
  switch(column$kind, number = values, logical = as.logical(values), as.character(unlist(column$levels))[values])
}

unpack_table <- function(table) {
  new_frame(stats::setNames(lapply(table$columns, unpack_column), unlist(table$names)), .set_row_names(table$size))
}

# Values with the class, and for a factor the levels, of a fitted variable. Further levels follow the fitted ones.
like <- function(values, fitted) {
  if (is.factor(fitted)) {
    labels <- as.character(values)
    levels <- union(levels(fitted), labels[!is.na(labels)])
    return(structure(match(labels, levels), levels = levels, class = oldClass(fitted)))
  }
  if (is.character(fitted) && is.factor(values)) {
    return(as.character(values))
  }
  if (inherits(fitted, "POSIXlt")) {
    fitted <- as.POSIXct(fitted)
  }
  if (inherits(fitted, c("Date", "POSIXct", "difftime")) && is.numeric(values) && !is.object(values)) {
    attributes(values) <- attributes(unname(fitted[0]))
  }
  if (inherits(fitted, "difftime") && inherits(values, "difftime")) {
    units(values) <- units(fitted)
  }
  values
}

# The model frame's variables as Python's columns: a matrix is split, and the response is put in its family's form.
python_columns <- function(values, layout) {
  columns <- list()
  for (name in intersect(names(layout$columns), names(values))) {
    x <- values[[name]]
    own <- layout$columns[[name]]
    if (name == layout$response) {
      x <- response_values(x, layout, values[["(weights)"]])
    }
    if (NCOL(x) != length(own)) {
      refuse("`", name, "` has ", NCOL(x), " columns, but had ", length(own), " in the fit.")
    }
    if (name %in% layout$as_factors) {
      x <- factor(x, c(FALSE, TRUE))
    }
    if (length(own) == 1) {
      columns[[own]] <- x
    } else {
      columns[own] <- lapply(seq_along(own), function(j) as_numbers(unclass(x)[, j]))
    }
  }
  columns
}

# As in glm(), the first level of a factor is a failure, and a share of successes takes its trials from `weights`.
response_values <- function(y, layout, weights) {
  if (is.factor(y) && !is.null(layout$failure)) {
    y <- y != layout$failure
  }
  if (!layout$trials_in_weights) {
    return(y)
  }
  successes <- as_numbers(y) * weights
  # A share that was stored with a few digits still names its count.
  successes <- ifelse(abs(successes - round(successes)) < 1e-3, round(successes), successes)
  cbind(successes, weights - successes)
}
