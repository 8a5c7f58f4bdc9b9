# Simulates data.csv, and writes mgcv's REML fits of it to expected.json. Run it in this folder.
library(mgcv)
set.seed(1)
n <- 300
d <- data.frame(x = round(runif(n), 4), z = round(rlnorm(n), 4), month = sample(12, n, TRUE),
                g = factor(sample(c("a", "b"), n, TRUE)), site = factor(sample(letters[1:20], n, TRUE)))
eta <- with(d, sin(6 * x) * (0.6 + 0.5 * (g == "b")) + 0.8 * x * sin(1.5 * log(z)) + 0.3 * cos(pi * month / 6) - 0.5)
beta <- function(eta, phi) signif(rbeta(n, plogis(eta) * phi, plogis(-eta) * phi), 6)
d$y <- beta(eta, 30)
d$grouped <- beta(eta + rnorm(20, 0, 0.5)[d$site], 30)
d$hits <- rbinom(n, 8, plogis(eta))
d$real <- round(100 * eta + rnorm(n, 0, 30 * exp(sin(4 * d$x))), 2)
write.csv(d, "data.csv", row.names = FALSE, quote = FALSE)

shown <- 1:40
case <- function(formula, family = "beta", theirs = as.formula(formula), law = betar(), ...) {
  fit <- gam(theirs, law, d, method = "REML", ...)
  link <- lapply(predict(fit, se.fit = TRUE), function(each) as.matrix(each)[shown, 1])
  table <- summary(fit)$s.table
  list(formula = formula, family = family, eta = unname(link$fit), se = unname(link$se.fit),
       names = I(rownames(table)), edf = I(unname(table[, 1])), pvalue = I(unname(table[, 4])),
       phi = if (family == "beta") fit$family$getTheta(TRUE) else NA, llf = as.numeric(logLik(fit)))
}
cases <- list(
  case("y ~ s(x)"),
  case("y ~ s(x) + s(z) + s(month)"),
  case("y ~ s(x, bs = 'cr', k = 15) + s(log(z), k = 6) + g"),
  case("y ~ s(x) + s(month, bs = 'cc', k = 8)"),
  case("y ~ s(x) + s(month, bs = 'cc', period = c(0.5, 12.5))", theirs = y ~ s(x) + s(month, bs = "cc"),
       knots = list(month = c(0.5, 12.5))),
  case("y ~ g + s(x, by = g)"),
  case("y ~ g + s(x) + s(x, by = ordered(g))"),
  case("y ~ s(x) + s(log(z), by = x)"),
  case("y ~ te(x, log(z))"),
  case("y ~ te(x, month, bs = c('tp', 'cc'), k = c(6, 5))"),
  case("y ~ s(x) + te(x, log(z), k = 4)"),
  case("grouped ~ s(x) + s(log(z)) + (1 | site)", theirs = grouped ~ s(x) + s(log(z)) + s(site, bs = "re")),
  case("cbind(hits, 8 - hits) ~ s(x) + s(log(z))", "binomial", law = binomial()),
  case("I(hits / 8) ~ s(x) + s(log(z))", "fractional", law = quasibinomial()),
  case("real ~ s(x) + s(log(z))", "normal", law = gaussian()),
  case("real ~ s(x) + s(log(z))", "normal, sigma ~ s(x)", list(real ~ s(x) + s(log(z)), ~ s(x)), gaulss(b = 0))
)
jsonlite::write_json(list(mgcv = as.character(packageVersion("mgcv")), cases = cases), "expected.json",
                     digits = I(6), auto_unbox = TRUE)
