# Formulas are read in two layers. R evaluates the variables, such as log(x) or poly(x, 2). Python is given the
# operators that join them, with each variable replaced by the column that holds its values.

as_formula <- function(formula, argument, env) {
  if (is_string(formula)) {
    # Unlike as.formula(), this evaluates nothing.
    text <- formula
    formula <- tryCatch(str2lang(text), error = function(error) NULL)
  }
  if (!inherits(formula, "formula") && is_call_to(formula, "~")) {
    formula <- structure(formula, class = "formula", .Environment = env)
  }
  if (!inherits(formula, "formula")) {
    refuse("`", argument, "` must be a formula such as ", if (argument == "formula") "y ", "~ x.")
  }
  formula_of(as.list(unclass(formula))[-1], environment(formula) %or% env)
}

formula_of <- function(sides, env) structure(as.call(c(quote(`~`), sides)), class = "formula", .Environment = env)

right_side <- function(formula) formula[[length(formula)]]

# The name of the function that an expression calls, without its package; "" if there is none.
called <- function(expression) {
  if (!is.call(expression)) {
    return("")
  }
  head <- expression[[1]]
  if (is.call(head) && identical(head[[1]], quote(`::`))) {
    head <- head[[3]]
  }
  if (is.name(head)) as.character(head) else ""
}

is_call_to <- function(expression, names) is.call(expression) && any(called(expression) == names)

has_two_parts <- function(side) is_call_to(side, "|")

sum_of <- function(terms) Reduce(function(left, right) call("+", left, right), terms)

# The terms of a + b + c, found without recursion, since a formula may have thousands.
summands <- function(side) {
  terms <- list()
  while (is_call_to(side, "+") && length(side) == 3) {
    terms[[length(terms) + 1]] <- side[[3]]
    side <- side[[2]]
  }
  c(list(side), rev(terms))
}

term_operators <- c("+", "-", "*", ":", "/", "%in%", "(")

# A function of the user's own may be called s. That of a package, such as mgcv, only describes a smooth.
is_smooth <- function(expression, env) {
  if (!is_call_to(expression, c("s", "te", "ti", "t2"))) {
    return(FALSE)
  }
  found <- if (is.name(expression[[1]])) get0(called(expression), env, mode = "function")
  is.null(found) || isNamespace(environment(found) %or% emptyenv())
}

# A right side with each variable replaced by visit(variable, role). The role is "term" for one that is coded into
# columns of a design, "offset", "grouping", or "smooth" for an argument of one.
map_variables <- function(side, env, visit, role = "term") {
  if (is.name(side)) {
    return(visit(side, role))
  }
  within <- function(part, own = role) map_variables(part, env, visit, own)
  operator <- called(side)
  if (operator == "+" && length(side) == 3) {
    return(sum_of(lapply(summands(side), within)))
  }
  if (operator %in% term_operators) {
    return(as.call(c(side[[1]], lapply(as.list(side)[-1], within))))
  }
  if (operator == "^") {
    return(call("^", within(side[[2]]), side[[3]]))
  }
  if (operator %in% c("|", "||")) {
    return(call(operator, within(side[[2]]), within(side[[3]], "grouping")))
  }
  if (is_smooth(side, env)) {
    arguments <- as.list(side)[-1]
    is_variable <- (names(arguments) %or% character(length(arguments))) %in% c("", "by")
    arguments[is_variable] <- lapply(arguments[is_variable], function(each) if (!is.null(each)) visit(each, "smooth"))
    arguments[!is_variable] <- lapply(arguments[!is_variable], constant_of, env)
    return(as.call(c(as.name(operator), arguments)))
  }
  if (!is.language(side)) side else visit(side, if (operator == "offset" && is.name(side[[1]])) "offset" else role)
}

constant_of <- function(expression, env) {
  value <- tryCatch(eval(expression, env), error = function(error) {
    refuse("In a smooth: ", conditionMessage(error), ".")
  })
  if (is.atomic(value) && length(value) > 1) as.call(c(quote(c), as.list(unname(value)))) else value
}

# The same for the right side of a formula, in which the bar of y ~ x | z parts two sides.
map_formula <- function(formula, visit) {
  within <- function(side) {
    if (has_two_parts(side)) {
      call("|", within(side[[2]]), within(side[[3]]))
    } else {
      map_variables(side, environment(formula), visit)
    }
  }
  formula[[length(formula)]] <- within(right_side(formula))
  formula
}

# A dot stands for the columns of the data that the response does not use, less those by which fit_many() splits.
without_dots <- function(formulas, data) {
  dot <- function(variable, role) {
    if (!identical(variable, quote(.))) {
      return(variable)
    }
    others <- setdiff(if (is.list(data)) names(data), c(all.vars(formulas$formula[[2]]), attr(data, "not_in_dot")))
    if (!length(others)) {
      refuse("The dot in a formula stands for the other columns of `data`, and there are none.")
    }
    call("(", sum_of(lapply(others, as.name)))
  }
  lapply(formulas, function(formula) if ("." %in% all.vars(formula)) map_formula(formula, dot) else formula)
}

with_offset <- function(formula, offset) {
  add <- function(side) call("+", side, call("offset", offset))
  if (has_two_parts(formula[[3]])) {
    formula[[3]][[2]] <- add(formula[[3]][[2]])
  } else {
    formula[[3]] <- add(formula[[3]])
  }
  formula
}

# The left side as something that R can evaluate: one column, or two for counts and intervals.
response_of <- function(formula) {
  left <- formula[[2]]
  counts <- function(successes, trials) call("cbind", successes, call("-", trials, successes))
  if (has_two_parts(left) && is_call_to(left[[3]], "trials") && length(left[[3]]) == 2) {
    return(counts(left[[2]], left[[3]][[2]]))
  }
  if (is_call_to(left, "prop") && length(left) == 3 && !exists("prop", environment(formula), mode = "function")) {
    return(counts(left[[2]], left[[3]]))
  }
  if (is_call_to(left, "interval")) {
    left <- tryCatch(match.call(function(low, high) NULL, left), error = function(error) NULL)
    if (length(left) != 3) {
      refuse("Write a response that is known to lie in an interval as interval(low, high).")
    }
    return(call("cbind", left$low, left$high))
  }
  left
}

# Each parameter's right side, by the parameter's name.
sides_of <- function(formulas) {
  main <- formulas$formula[[3]]
  others <- lapply(formulas[-1], right_side)
  names(others) <- sub("_formula$", "", names(others))
  c(if (has_two_parts(main)) list(mu = main[[2]], phi = main[[3]]) else list(mu = main), others)
}

# A right side without its group effects and smooths, which terms() cannot read.
fixed_part <- function(side, env) {
  if (is_call_to(side, c("|", "||")) || is_smooth(side, env)) {
    return(NULL)
  }
  if (is_call_to(side, "+") && length(side) == 3) {
    return(sum_of(without_nulls(lapply(summands(side), fixed_part, env))))
  }
  if (is_call_to(side, "-") && length(side) == 3) {
    return(call("-", fixed_part(side[[2]], env) %or% 1, side[[3]]))
  }
  if (is_call_to(side, "(")) {
    inside <- fixed_part(side[[2]], env)
    return(if (!is.null(inside)) call("(", inside))
  }
  side
}

# A variable's name, as in model.frame().
variable_name <- function(variable) if (is.name(variable)) as.character(variable) else code_text(variable)

code_text <- function(expression, ...) enc2utf8(deparse1(expression, backtick = TRUE, ...))

# The names that an expression looks up. Unlike all.vars(), this knows that d$x looks up d alone.
names_in <- function(expression) {
  if (!is.call(expression)) {
    return(all.vars(expression))
  }
  parts <- switch(
    called(expression),
    `$` = ,
    `@` = list(expression[[2]]),
    `::` = ,
    `:::` = list(),
    `function` = return(setdiff(names_in(expression[[3]]), names(expression[[2]]))),
    as.list(expression)[-1]
  )
  as.character(unique(unlist(lapply(parts, names_in))))
}
