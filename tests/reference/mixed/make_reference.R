# Simulates data.csv, and writes glmmTMB's and lme4's fits of it to expected.json. Run it in this folder.
suppressMessages({library(glmmTMB); library(lme4); library(jsonlite)})
set.seed(17)
n <- 360
d <- data.frame(x = rnorm(n), z = rbinom(n, 1, 0.5), g = sample(36, n, TRUE), h = sample(9, n, TRUE), row = 1:n)
d$site <- (d$g - 1) %/% 4
level <- rnorm(36, 0, 0.5)
eta <- with(d, -0.4 + 0.4 * x + 0.3 * z + level[g] + (0.3 * level + rnorm(36, 0, 0.25))[g] * x +
  rnorm(9, 0, 0.3)[h] + rnorm(9, 0, 0.4)[site + 1])
phi <- 25 * exp(rnorm(36, 0, 0.5))[d$g]
draw <- function(eta, phi) rbeta(n, plogis(eta) * phi, plogis(-eta) * phi)
d$y <- draw(eta, phi)
u <- runif(n)
d$ordered <- ifelse(u < plogis(-2.5 - eta), 0, ifelse(u > 1 - plogis(eta - 2), 1, d$y))
d$inflated <- ifelse(runif(n) < plogis(-1.3 + 0.4 * d$x + rnorm(9, 0, 0.9)[d$h]), 0, d$y)
d$trials <- sample(10:40, n, TRUE)
d$s <- rbinom(n, d$trials, d$y)
d$real <- 100 + 20 * eta + rnorm(n, 0, 8)
d$prec <- round(runif(n, 20, 200))
d$known <- draw(-0.3 + 0.4 * d$x + rnorm(n, 0, 0.4), d$prec)
d$pair <- (d$row - 1) %/% 3
d$binary <- rbinom(n, 1, plogis(0.2 + 0.8 * d$x + rnorm(n / 3, 0, 1.5)[d$pair + 1]))
d[] <- lapply(d, signif, 6)
write.csv(d, "data.csv", row.names = FALSE, quote = FALSE)

text <- function(formula) paste(deparse(formula, 500), collapse = "")
spread <- function(blocks) unlist(lapply(blocks, function(v) c(attr(v, "stddev"), cov2cor(v)[lower.tri(v)])))
tmb <- function(formula, family, ours, dispformula = ~1, ziformula = ~0) {
  fit <- glmmTMB(formula, d, family, dispformula = dispformula, ziformula = ziformula)
  stopifnot(fit$sdr$pdHess)
  table <- summary(fit)$coefficients$cond
  effects <- as.data.frame(ranef(fit))
  effects <- effects[effects$component == "cond" & effects$grpvar == effects$grpvar[1], ]
  link <- predict(fit, d[1:10, ], se.fit = TRUE)
  list(formula = text(formula), arguments = ours, estimates = table[, 1], errors = table[, 2], llf = c(logLik(fit)),
       aic = AIC(fit), spread = spread(VarCorr(fit)$cond), grouping = as.character(effects$grpvar[1]),
       effects = sort(effects$condval), effect_sds = sort(effects$condsd), link = link$fit, link_errors = link$se.fit)
}
lme <- function(formula, fit, ours) {
  table <- summary(fit)$coefficients
  list(formula = text(formula), arguments = ours, estimates = table[, 1], errors = table[, 2], llf = c(logLik(fit)),
       aic = AIC(fit), spread = spread(VarCorr(fit)))
}
beta <- list(family = "beta")
cases <- list(
  intercept = tmb(y ~ x + z + (1 | g), beta_family(), beta),
  slopes = tmb(y ~ x + z + (1 + x | g), beta_family(), beta),
  nested = tmb(y ~ x + z + (1 | site / g), beta_family(), beta),
  crossed = tmb(y ~ x + z + (1 + x | g) + (1 | site) + (1 | h), beta_family("cloglog"), c(beta, link = "cloglog")),
  precision = tmb(y ~ x + z + (1 | g), beta_family(), c(beta, phi_formula = "~ z + (1 | g)"), ~ z + (1 | g)),
  known_precision = tmb(known ~ x + (1 | row), beta_family(), c(beta, phi_formula = "~ 0 + offset(log(prec))"),
                        ~ 0 + offset(log(prec))),
  ordered = tmb(ordered ~ x + z + (1 | g) + (1 | h), ordbeta(), list(family = "ordbeta")),
  inflated = tmb(inflated ~ x + z + (1 | g), beta_family(), c(beta, zero_formula = "~ x + (1 | h)"),
                 ziformula = ~ x + (1 | h)),
  binomial = tmb(cbind(s, trials - s) ~ x + z + (1 | g) + (1 | row), binomial(), list(family = "binomial")),
  betabinomial = tmb(cbind(s, trials - s) ~ x + z + (1 + x | g), betabinomial(), list(family = "betabinomial"))
)
formula <- real ~ x + z + (1 + x | g) + (1 | h)
cases$normal <- lme(formula, lmer(formula, d, REML = FALSE), list(family = "normal"))
formula <- binary ~ x + (1 | pair)
cases$binary <- lme(formula, glmer(formula, d, binomial, nAGQ = 25), list(family = "binomial"))
profile <- confint(lmer(real ~ x + z + (1 | g), d, REML = FALSE), quiet = TRUE)
versions <- sapply(c("glmmTMB", "lme4"), function(name) as.character(packageVersion(name)), simplify = FALSE)
write_json(list(versions = versions, cases = cases, profile = profile), "expected.json", digits = 8, auto_unbox = TRUE)
