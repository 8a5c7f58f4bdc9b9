# Simulates data.csv, and writes what betareg and glmmTMB make of it to expected.json. Run it in this folder.
library(betareg)
library(glmmTMB)
set.seed(1)
n <- 250
data <- data.frame(x = round(rnorm(n), 3), z = round(runif(n), 3))
data$wide <- round(rxbetax(n, plogis(0.2 + 0.8 * data$x), exp(1.5 + data$z), 0.15), 5)
mu <- exp(-1.4 + 0.25 * data$x)
data$share <- round(rbeta(n, 20 * mu, 20 * (1 - mu)), 5)
data$n <- rpois(n, 12)
data$s <- rbinom(n, data$n, data$share) * (runif(n) > plogis(-1.5 + data$z))
write.csv(data, "data.csv", row.names = FALSE)

tight <- betareg.control(reltol = 1e-14)
of_betareg <- function(fit) list(params = unname(coef(fit)), bse = unname(sqrt(diag(vcov(fit)))), llf = fit$loglik)
of_glmmTMB <- function(fit) list(mean = unname(fixef(fit)$cond), zero = unname(fixef(fit)$zi), llf = c(logLik(fit)))
points <- c(0, 0.001, 0.3, 0.97, 1)
expected <- list(
  versions = sapply(c("betareg", "glmmTMB"), function(name) as.character(packageVersion(name)), simplify = FALSE),
  xbetax = of_betareg(betareg(wide ~ x | z, data, control = tight)),
  log = of_betareg(betareg(share ~ x, data, link = "log")),
  binomial = of_glmmTMB(glmmTMB(cbind(s, n - s) ~ x, data, binomial, ziformula = ~z)),
  betabinomial = of_glmmTMB(glmmTMB(cbind(s, n - s) ~ x, data, betabinomial, ziformula = ~z)),
  laws = lapply(list(c(0.3, 4, 0.2), c(0.9, 150, 0.01), c(0.5, 0.7, 1.5)), function(at) list(
    at = at, y = points, pdf = dxbetax(points, at[1], at[2], at[3]), cdf = pxbetax(points, at[1], at[2], at[3])
  ))
)
jsonlite::write_json(expected, "expected.json", auto_unbox = TRUE, digits = I(15), pretty = TRUE)
