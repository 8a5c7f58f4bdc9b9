propreg <- function(formula, data, family = "vib", ..., subset, weights, offset, groups, priors = NULL, seed = NULL) {
  call <- match.call()
  caller <- parent.frame()
  formula <- as_formula(formula, "formula", caller)
  if (length(formula) != 3) refuse("`formula` needs a response, as in y ~ x.")
  options <- Filter(Negate(is.null), list(family = family, ...))
  if (!all(nzchar(names(options))) || anyDuplicated(names(options))) {
    refuse("Every argument after `family` needs a name of its own, such as method = \"ml\".")
  }
  if (!is.character(family)) refuse("`family` must be a name in quotes, such as \"vib\" or \"binomial\".")
  others <- grep("_formula$", names(options), value = TRUE)
  formulas <- c(list(formula = formula), Map(as_formula, options[others], others, list(caller)))
  if (!missing(offset) && !is.null(substitute(offset))) formulas$formula <- with_offset(formula, substitute(offset))

  data <- if (!missing(data) && !is.null(data)) as_frame(data, "data")
  dot <- lapply(setdiff(names(data), all.vars(formula[[2]])), as.name)
  outside <- from_environments(formulas, data)
  if (is.null(data)) data <- frame_of_response(formula, outside)
  per_row <- vapply(outside, NROW, 0) == nrow(data)
  for (name in names(outside)[per_row]) data[[name]] <- outside[[name]]
  values <- lapply(outside[!per_row], function(value) as.call(c(quote(c), as.list(as.vector(value)))))
  values[lengths(values) == 2] <- lapply(values[lengths(values) == 2], `[[`, 2)
  variables <- unique(unlist(lapply(formulas, all.vars)))
  has_dot <- "." %in% variables && length(dot)
  variables <- if (has_dot) names(data) else setdiff(variables, names(values))
  coded <- Filter(function(x) is.factor(x) && !is.null(attr(x, "contrasts")), as.list(data)[names(data) %in% variables])
  coded <- Map(contrast_call, coded, names(coded))
  values <- c(values, coded)
  if (has_dot && (any(per_row) || length(coded))) {
    values$. <- with_values(call("(", Reduce(function(left, right) call("+", left, right), dot)), coded)
  }
  aliases <- lapply(unname(coded), function(each) lapply(list(each, each[[2]]), code_text))

  in_data <- function(expression) eval(expression, data, environment(formula) %or% caller)
  beside <- list()
  if (!missing(weights)) beside$weights <- in_data(substitute(weights))
  if (!missing(groups)) beside$groups <- in_data(substitute(groups))
  beside <- Map(one_for_each_row, beside, names(beside), list(data))
  if (!missing(subset) && !is.null(chosen <- in_data(substitute(subset)))) {
    rows <- stats::setNames(seq_len(nrow(data)), row.names(data))[chosen]
    rows <- rows[!is.na(rows)]
    data <- as.data.frame(data)[rows, , drop = FALSE]
    beside <- lapply(beside, `[`, rows)
  }

  texts <- lapply(formulas, formula_text, values)
  options[others] <- texts[others]
  if (!identical(options$method, "ml")) options$seed <- seed_or_drawn(seed)
  result <- python(
    "fit",
    formula = texts$formula, table = pack_table(data, variables), beside = Map(pack_column, beside, names(beside)),
    priors = pack_priors(priors), aliases = aliases, options = without_gaps(options)
  )
  if (result$has_factors) warn_of_contrast_option()
  structure(
    c(
      list(
        coefficients = stats::setNames(as.vector(result$coefficients), result$names), call = call, formula = formula,
        rows = attr(data, "row.names")[result$rows], variables = variables,
        live = list2env(result["fit"], parent = emptyenv())
      ),
      result[c("blocks", "family", "link", "method", "converged", "missing", "saved")]
    ),
    class = "propreg"
  )
}

has_two_parts <- function(side) is.call(side) && identical(side[[1]], quote(`|`))

# R's own method would put y ~ x | z in brackets, where it is a group effect. As in betareg, each part is updated alone.
update.propreg <- function(object, formula., ..., evaluate = TRUE) {
  call <- object$call
  if (!missing(formula.)) call$formula <- updated(object$formula, as_formula(formula., "formula", parent.frame()))
  extras <- match.call(expand.dots = FALSE)$...
  if (sum(nzchar(names(extras))) < length(extras)) refuse("Every argument after the formula needs a name.")
  call <- as.list(call)
  for (name in names(extras)) call[[name]] <- extras[[name]]
  call <- as.call(call)
  if (evaluate) eval(call, parent.frame()) else call
}

updated <- function(old, new) {
  parts <- function(side, otherwise) if (has_two_parts(side)) as.list(side)[-1] else list(side, otherwise)
  before <- parts(old[[3]], 1)
  after <- parts(new[[length(new)]], quote(.))
  part <- function(i) {
    old[[3]] <- before[[i]]
    new[[length(new)]] <- after[[i]]
    stats::update.formula(old, new)
  }
  result <- part(1)
  if (has_two_parts(old[[3]]) || has_two_parts(new[[length(new)]])) result[[3]] <- call("|", result[[3]], part(2)[[3]])
  result
}

with_offset <- function(formula, offset) {
  add <- function(side) call("+", side, call("offset", offset))
  if (has_two_parts(formula[[3]])) formula[[3]][[2]] <- add(formula[[3]][[2]]) else formula[[3]] <- add(formula[[3]])
  formula
}

frame_of_response <- function(formula, outside) {
  sizes <- vapply(outside[intersect(all.vars(formula[[2]]), names(outside))], NROW, 0)
  if (!length(sizes)) refuse("The response ", deparse1(formula[[2]]), " was not found. Give `data`.")
  data.frame(row.names = seq_len(max(sizes)))
}

one_for_each_row <- function(value, argument, data) {
  if (is.character(value) && length(value) == 1) {
    value <- data[[value]] %or% refuse("`", argument, "` names the column `", value, "`, which the data lack.")
  }
  if (NROW(value) != nrow(data)) {
    refuse("`", argument, "` has ", NROW(value), " values, but the data have ", nrow(data), " rows.")
  }
  value
}
