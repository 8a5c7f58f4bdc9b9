# The R part of sweep.py. For each file of rows it prints lines of a job, its processor seconds, a peer, and the peer's.
suppressMessages(library(propreg))
options(warn = -1, marginaleffects_safe = FALSE)

# A quick call is repeated, since the first loads what it needs and R's clock counts whole milliseconds.
cpu <- function(call) {
  once <- function(times) sum(system.time(for (i in seq_len(times)) suppressMessages(call()), FALSE)[1:2]) / times
  first <- once(1)
  if (first > 2) first else once(if (first > 0.05) 1 else 5)
}

race <- function(job, ours, peer, theirs) {
  cat(sprintf("%s, %s rows\t%g\t%s\t%g\n", job, format(nrow(rows), big.mark = ","), cpu(ours), peer, cpu(theirs)))
}

by_ml <- function(formula, family = "beta", ...) function() propreg(formula, rows, family, method = "ml", cores = 1, ...)
by_glmmtmb <- function(formula, family = glmmTMB::beta_family()) function() glmmTMB::glmmTMB(formula, rows, family)

fits <- function() {
  race("beta", by_ml(y ~ x + z + arm), "betareg", function() betareg::betareg(y ~ x + z + arm, rows))
  race("vib", by_ml(y ~ x + z + arm, "vib"), "betareg", function() betareg::betareg(y ~ x + z + arm, rows))
  race("phi's formula", by_ml(y ~ x + arm | x), "betareg", function() betareg::betareg(y ~ x + arm | x, rows))
  race("bias", by_ml(y ~ x, bias = "reduced"), "betareg", function() betareg::betareg(y ~ x, rows, type = "BR"))
  race("ordbeta", by_ml(cut ~ x + arm, "ordbeta"), "glmmTMB", by_glmmtmb(cut ~ x + arm, glmmTMB::ordbeta()))
  race("groups", by_ml(y ~ x + (1 | g)), "glmmTMB", by_glmmtmb(y ~ x + (1 | g)))
  race("vib, groups", by_ml(y ~ x + (1 | g), "vib"), "glmmTMB", by_glmmtmb(y ~ x + (1 | g)))
  counts <- cbind(s, n - s) ~ x + (1 | g)
  race("betabinomial, groups", by_ml(counts, "betabinomial"), "glmmTMB", by_glmmtmb(counts, glmmTMB::betabinomial()))
  race("binomial, groups", by_ml(counts, "binomial"), "lme4", function() lme4::glmer(counts, rows, binomial))
  race("smooth", by_ml(y ~ x + s(t)), "mgcv", function() mgcv::gam(y ~ x + s(t), mgcv::betar(), rows, method = "REML"))
}

# Each call is made on our fit and on the peer's.
on_both <- function(calls, ours, peer, theirs, suffix = "") {
  for (job in names(calls)) {
    race(paste0(job, suffix), function() calls[[job]](ours), peer, function() calls[[job]](theirs))
  }
}

results <- function() {
  common <- list(
    summary = function(fit) capture.output(summary(fit)),
    predict = function(fit) predict(fit, rows, type = "response"),
    residuals = function(fit) residuals(fit, "pearson"),
    simulate = function(fit) simulate(fit, 50),
    emmeans = function(fit) summary(pairs(emmeans::emmeans(fit, "arm"))),
    avg_slopes = function(fit) marginaleffects::avg_slopes(fit, variables = c("x", "arm")),
    Anova = function(fit) car::Anova(fit),
    saveRDS = function(fit) unserialize(serialize(fit, NULL))
  )
  fixed <- list(
    quantiles = function(fit) predict(fit, rows, type = "quantile", at = c(0.1, 0.9)),
    cooks.distance = cooks.distance,
    vcovCL = function(fit) sandwich::vcovCL(fit, cluster = rows$g),
    augment = function(fit) broom::augment(fit),
    update = function(fit) update(fit, . ~ . - z)
  )
  ours <- propreg(y ~ x + z + arm, rows, "beta", method = "ml")
  theirs <- betareg::betareg(y ~ x + z + arm, rows)
  on_both(c(common, fixed), ours, "betareg", theirs)
  race("marginal_effects", function() marginal_effects(ours, c("x", "arm")), "marginaleffects", function() common$avg_slopes(theirs))
  race("contrasts", function() contrasts(ours, "arm"), "emmeans", function() common$emmeans(theirs))
  formula <- y ~ x + arm + (1 | g)
  mixed <- c(common, ranef = function(fit) ranef(fit))
  on_both(mixed, by_ml(formula)(), "glmmTMB", glmmTMB::glmmTMB(y ~ x + arm + (1 | g), rows, glmmTMB::beta_family()), " with groups")
}

leave_one_out <- function() {
  fit <- propreg(y ~ x + z + arm, rows, "beta", seed = 1, cores = 1)
  draws <- as.matrix(fit)
  mu <- plogis(draws[, 1:5] %*% t(model.matrix(fit)))
  each <- matrix(dbeta(rep(rows$y, each = nrow(mu)), mu * draws[, 6], (1 - mu) * draws[, 6], log = TRUE), nrow(mu))
  race("loo", function() loo::loo(fit), "loo", function() loo::loo(each))
}

invisible(lapply(c("betareg", "glmmTMB", "lme4", "mgcv", "emmeans", "marginaleffects", "car", "broom", "loo"), loadNamespace))
invisible(propreg(mpg / 100 ~ wt, mtcars, "beta", seed = 1))
for (path in rev(commandArgs(TRUE))) {
  set.seed(1)
  rows <- transform(read.csv(path, stringsAsFactors = TRUE), g = factor(g), cut = pmin(pmax(1.3 * y - 0.15, 0), 1))
  rows$s <- rbinom(nrow(rows), rows$n, rows$y)
  fits()
  results()
  if (nrow(rows) < 1000) leave_one_out()
}
