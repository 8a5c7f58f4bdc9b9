# How the model frame's variables are written in Python's formulas.

# Past this many characters, as when do.call() puts values into a formula, Python is given a shorter name.
longest_name <- 200

# `columns`: Python's columns for each variable. `plain` and `coded`: the expression that stands for it there, as it
# is and with its contrasts. `contrasts`: as in lm().
lay_out <- function(frame, variables, formula, family, contrasts) {
  names <- names(variables$calls)
  y <- frame[[1]]
  counts <- !is.null(family) && family_facts(family)$counts
  layout <- list(
    response = names[1],
    groupings = setdiff(variables$roles$grouping, unlist(variables$roles[c("term", "offset", "smooth")])),
    failure = if (is.factor(y) && (counts || (is.null(family) && nlevels(y) == 2))) levels(y)[1],
    trials_in_weights = counts &&
      !is.null(frame[["(weights)"]]) &&
      is.numeric(y) &&
      NCOL(y) == 1 &&
      ("/" %in% all.names(formula[[2]]) || !all(y %in% c(0, 1, NA)))
  )
  for (i in seq_along(names)) {
    name <- names[i]
    x <- frame[[i]]
    short <- if (nchar(name) > longest_name) paste0(substr(name, 1, 40), "...", i) else name
    width <- if (i == 1 && layout$trials_in_weights) 2 else NCOL(x)
    layout$columns[[name]] <- if (width == 1) short else paste0(short, "[, ", seq_len(width), "]")
    layout$plain[[name]] <- if (width == 1) {
      as.name(short)
    } else {
      matrix_call(lapply(layout$columns[[name]], as.name), if (i > 1) colnames(x))
    }
  }
  if (is_call_to(formula[[2]], "interval")) {
    layout$plain[[1]] <- as.call(c(quote(interval), lapply(layout$columns[[1]], as.name)))
  }
  with_contrasts(layout, frame, variables$roles$term, contrasts)
}

# A factor's contrasts are those of the call, or else its own, or else those of options().
with_contrasts <- function(layout, frame, terms, contrasts) {
  factors <- Filter(function(name) is_categorical(frame[[name]]), terms)
  if (length(contrasts) && (!is.list(contrasts) || is.null(names(contrasts)))) {
    refuse("`contrasts` must be a list by factor, such as list(g = \"contr.sum\").")
  }
  for (name in setdiff(names(contrasts), factors)) {
    refuse_unknown("factor in `contrasts`", name, factors)
  }
  layout$coded <- layout$plain
  for (name in factors) {
    x <- frame[[name]]
    kind <- 1 + is.ordered(x)
    chosen <- contrasts[[name]] %or% attr(x, "contrasts") %or% as.character(getOption("contrasts"))[kind]
    layout$contrasts[[name]] <- chosen
    is_pythons_default <- identical(chosen, c("contr.treatment", "contr.poly")[kind])
    if (is_pythons_default && !(is.ordered(x) && nlevels(x) > most_polynomial)) {
      next
    }
    if (is.logical(x)) {
      layout$as_factors <- c(layout$as_factors, name)
    }
    layout$coded[[name]] <- contrast_call(as.factor(x), chosen, layout$plain[[name]])
  }
  layout
}

# The call that binds columns under their labels. As in R, they are numbered if there are none.
matrix_call <- function(columns, labels) {
  labels <- labels %or% seq_along(columns)
  labels <- ifelse(nzchar(labels), labels, paste0("(unnamed ", seq_along(labels), ")"))
  as.call(c(quote(cbind), stats::setNames(columns, labels)))
}

# The most levels for which Python forms polynomial contrasts itself.
most_polynomial <- 20

# R keeps a factor's contrasts outside the formula. This is the call to C() that says the same inside it: by name
# where Python has that name, since a matrix for many levels would be long.
contrast_call <- function(x, chosen, variable) {
  n <- as.double(nlevels(x))
  if (n < 2) {
    return(variable)
  }
  width <- if (is.matrix(chosen)) ncol(chosen) else n - 1
  given <- tryCatch(
    as.matrix(stats::contrasts(stats::`contrasts<-`(x, width, chosen))),
    error = function(error) {
      refuse("The contrasts of `", variable_name(variable), "` are wrong: ", conditionMessage(error), ".")
    }
  )
  base <- as.double(which.min(rowSums(abs(given))))
  candidates <- list(
    list(stats::contr.treatment(levels(x), base), call("C", variable, quote(contr.treatment), base = base)),
    list(stats::contr.treatment(n, base), call("C", variable, call("contr.treatment", n, base = base))),
    list(stats::contr.sum(n), call("C", variable, quote(contr.sum))),
    list(stats::contr.helmert(n), call("C", variable, quote(contr.helmert))),
    list(if (n <= most_polynomial) stats::contr.poly(n), call("C", variable, quote(contr.poly)))
  )
  for (each in candidates) {
    if (
      identical(colnames(given), colnames(each[[1]])) &&
        isTRUE(all.equal(unname(given), unname(each[[1]]), tolerance = 1e-12))
    ) {
      return(each[[2]])
    }
  }
  columns <- lapply(seq_len(ncol(given)), function(j) as.call(c(quote(c), as.list(as.double(given[, j])))))
  call("C", variable, matrix_call(columns, colnames(given)), as.double(ncol(given)))
}

python_text <- function(expression) code_text(expression, control = c("digits17", "showAttributes"))

python_formulas <- function(formulas, layout) {
  in_python <- function(variable, role) {
    name <- variable_name(variable)
    switch(role, term = layout$coded[[name]], offset = call("offset", layout$plain[[name]]), layout$plain[[name]])
  }
  lapply(formulas, function(formula) {
    right <- python_text(right_side(map_formula(formula, in_python)))
    if (length(formula) == 3) paste(python_text(layout$plain[[1]]), "~", right) else paste("~", right)
  })
}

# Pairs of a variable's text in Python's formulas and its name in R, where the two differ.
aliases_of <- function(layout, calls, formula) {
  calls[[1]] <- formula[[2]]
  pairs <- Map(
    function(call, plain, coded) {
      if (identical(coded, call)) {
        return(NULL)
      }
      if (is_call_to(call, "offset")) {
        plain <- call("offset", plain)
      }
      others <- Filter(function(each) !identical(each, call), unique(list(coded, plain)))
      lapply(others, function(each) list(python_text(each), code_text(call)))
    },
    calls,
    layout$plain,
    layout$coded
  )
  unlist(unname(pairs), recursive = FALSE)
}
