# The timings of from_r.py. Each line is a case, the seconds of propreg and of its peer, and the largest distance
# between their coefficients in standard errors.
suppressMessages(library(propreg))

timed <- function(fit) {
  start <- Sys.time()
  result <- fit()
  list(seconds = as.double(Sys.time() - start, units = "secs"), fit = result)
}

# The two take turns, so that the machine's load falls on both alike.
race <- function(case, ours, theirs, coefficients, turns, our_runs = 1) {
  ours()
  own <- peer <- numeric()
  for (turn in seq_len(turns)) {
    for (run in seq_len(our_runs)) {
      own <- c(own, (a <- timed(ours))$seconds)
    }
    peer <- c(peer, (b <- timed(theirs))$seconds)
  }
  distance <- abs(coef(a$fit, "mean") - coefficients(b$fit)) / sqrt(diag(vcov(a$fit, "mean")))
  cat(case, median(own), median(peer), max(distance), "\n")
}

with_response <- function(data, eta) transform(data, y = rbeta(nrow(data), 30 * plogis(eta), 30 * plogis(-eta)))

against_betareg <- function(n, turns) {
  set.seed(n)
  data <- data.frame(x1 = rnorm(n), x2 = rnorm(n), x3 = rnorm(n), g = factor(sample(c("a", "b", "c"), n, TRUE)))
  data <- with_response(data, with(data, -0.3 + 0.5 * x1 - 0.3 * x2 + 0.2 * (g == "b")))
  formula <- y ~ x1 + x2 + x3 + g
  ours <- function() propreg(formula, data, "beta", method = "ml")
  race(
    format(n, scientific = FALSE),
    ours,
    function() betareg::betareg(formula, data),
    function(fit) coef(fit, "mean"),
    turns,
    3
  )
}

against_glmmtmb <- function(case, formula, n, first, second = 1, slopes = FALSE) {
  set.seed(n)
  data <- data.frame(x = rnorm(n), z = rbinom(n, 1, 0.5), g = sample(first, n, TRUE), h = sample(second, n, TRUE))
  eta <- with(data, -0.6 + 0.4 * x + 0.3 * z + rnorm(first, 0, 0.5)[g])
  eta <- eta + with(data, slopes * rnorm(first, 0, 0.2)[g] * x + (second > 1) * rnorm(second, 0, 0.3)[h])
  data <- with_response(transform(data, g = factor(g), h = factor(h)), eta)
  ours <- function() propreg(formula, data, "beta", method = "ml")
  theirs <- function() glmmTMB::glmmTMB(formula, data, glmmTMB::beta_family())
  race(case, ours, theirs, function(fit) glmmTMB::fixef(fit)$cond, 1, 3)
}

invisible(suppressWarnings(lapply(c("betareg", "glmmTMB"), loadNamespace)))
cases <- list(
  `1000` = function() against_betareg(1000, 21),
  `100000` = function() against_betareg(100000, 3),
  slopes = function() against_glmmtmb("slopes", y ~ x + z + (1 + x | g), 10000, 500, slopes = TRUE),
  crossed = function() against_glmmtmb("crossed", y ~ x + z + (1 | g) + (1 | h), 20000, 1000, 100),
  large = function() against_glmmtmb("large", y ~ x + z + (1 | g), 100000, 5000)
)
for (case in commandArgs(TRUE)) {
  cases[[case]]()
}
