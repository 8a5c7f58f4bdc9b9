# The families as distributions, with R's recycling of arguments.

recycled <- function(arguments, size = if (all(lengths(arguments))) max(lengths(arguments)) else 0) {
  if (!all(nzchar(names(arguments)))) {
    refuse("Give each parameter by its name, as in mu = 0.3.")
  }
  Map(
    function(values, name) {
      if (!(is.numeric(values) || is.logical(values)) || (size && !length(values))) {
        refuse("`", name, "` must be numbers.")
      }
      as.array(rep_len(as.double(values), size))
    },
    arguments,
    names(arguments)
  )
}

evaluate_law <- function(method, points, family, parameters) {
  arguments <- recycled(c(list(x = points), without_nulls(parameters)))
  values <- as.vector(python(
    "law",
    family = family,
    parameters = arguments[-1],
    method = method,
    points = arguments[[1]]
  ))
  values[is.na(Reduce(`+`, lapply(arguments, function(each) ifelse(is.na(each), NA, 0))))] <- NA
  if (length(values) == length(points)) {
    attributes(values) <- attributes(unclass(points))
  }
  values
}

dpropreg <- function(x, family, ..., log = FALSE) {
  evaluate_law(if (flag(log, "log")) "logpdf" else "pdf", x, family, list(...))
}

ppropreg <- function(q, family, ..., lower.tail = TRUE, log.p = FALSE) {
  values <- evaluate_law(if (flag(lower.tail, "lower.tail")) "cdf" else "sf", q, family, list(...))
  if (flag(log.p, "log.p")) log(values) else values
}

# The probability is `u`, since several families have a parameter called p.
qpropreg <- function(u, family, ..., lower.tail = TRUE, log.p = FALSE) {
  if (flag(log.p, "log.p")) {
    u <- exp(u)
  }
  evaluate_law("ppf", if (flag(lower.tail, "lower.tail")) u else 1 - u, family, list(...))
}

rpropreg <- function(n, family, ...) {
  if (length(n) > 1) {
    n <- length(n)
  }
  if (!is.numeric(n) || !isTRUE(n >= 0 && n <= .Machine$integer.max)) {
    refuse("`n` must be the number of draws.")
  }
  parameters <- recycled(without_nulls(list(...)), floor(n))
  as.vector(python("random", family = family, parameters = parameters, size = floor(n), seed = seed_or_drawn(NULL)))
}

# The parameters of the families that have functions under their own names, such as dvib(). R or betareg has the rest.
named_laws <- list(
  vib = c("mu", "phi", "p", "k"),
  fb = c("mu", "phi", "p", "w"),
  br = c("mu", "phi", "alpha"),
  ordbeta = c("mu", "phi", "cut0", "cut1"),
  ordvib = c("mu", "phi", "p", "k", "cut0", "cut1"),
  betabinomial = c("mu", "phi", "trials"),
  fbb = c("mu", "phi", "p", "w", "trials"),
  vibb = c("mu", "phi", "p", "k", "trials")
)

# One of the four functions above, with a family's parameters as its arguments.
for_family <- function(general, family) {
  formals <- as.list(formals(get(general)))
  own <- stats::setNames(rep(formals[1], length(named_laws[[family]])), named_laws[[family]])
  passed <- sapply(c(names(own), names(formals)[-(1:3)]), as.name)
  body <- as.call(c(as.name(general), as.name(names(formals)[1]), family, passed))
  as.function(c(formals[1], own, formals[-(1:3)], body), envir = environment(for_family))
}

local(
  for (family in names(named_laws)) {
    for (letter in c("d", "p", "q", "r")) {
      assign(paste0(letter, family), for_family(paste0(letter, "propreg"), family), environment(for_family))
    }
  }
)
