# step() overwrites `formula` with the mean's terms, so the formula as written is kept under another name too.
# Its scope must be read against those terms, and that is when as.formula() calls this with `env`.
formula.propreg <- function(x, env = NULL, ...) {
  if (!is.null(env) && inherits(x$formula, "terms")) formula(x$formula) else x$written %or% x$formula
}

add1.propreg <- function(object, scope, ...) {
  object$formula <- terms(object)
  utils::getS3method("add1", "default")(object, scope, ...)
}

written_call <- function(object) {
  call <- object$call
  if (inherits(call$formula, "terms")) {
    call$formula <- formula(object)
  }
  call
}

# R's own method would put y ~ x | z in brackets, where it is a group effect. As in betareg, each part is updated alone.
update.propreg <- function(object, formula., ..., evaluate = TRUE) {
  call <- as.list(written_call(object))
  if (!missing(formula.)) {
    call$formula <- updated(formula(object), as_formula(formula., "formula", parent.frame()))
  }
  extras <- match.call(expand.dots = FALSE)$...
  if (sum(nzchar(names(extras))) < length(extras)) {
    refuse("Every argument after the formula needs a name.")
  }
  for (name in names(extras)) {
    call[[name]] <- extras[[name]]
  }
  call <- as.call(call)
  if (evaluate) eval(call, parent.frame()) else call
}

updated <- function(old, new) {
  parts <- function(side, otherwise) if (has_two_parts(side)) as.list(side)[-1] else list(side, otherwise)
  before <- parts(old[[3]], 1)
  after <- parts(right_side(new), quote(.))
  part <- function(i) {
    old[[3]] <- before[[i]]
    new[[length(new)]] <- after[[i]]
    stats::update.formula(old, new)
  }
  result <- part(1)
  if (has_two_parts(old[[3]]) || has_two_parts(right_side(new))) {
    result[[3]] <- call("|", result[[3]], part(2)[[3]])
  }
  result
}
