needs_python()
data <- trial()

test_that("effects and means are in the user's variables, whatever the terms", {
  bent <- function(x) log(x)
  data$dose <- c(0, 5, 10)[data$arm]
  data$day <- as.Date("2020-01-01") + 10 * data$n
  fit <- beta_ml(y ~ bent(x) * sex + factor(dose) + poly(z, 2) + as.numeric(day), data)
  effects <- marginal_effects(fit)
  expect_identical(class(effects), "data.frame")
  expect_identical(effects$effect, c("x", "sexm", "dose5", "dose10", "z", "day"))
  shifted <- function(...) mean(predict(fit, transform(data, ...)))
  expect_equal(effects$estimate[1], (shifted(x = x + 1e-5) - shifted(x = x - 1e-5)) / 2e-5, tolerance = 1e-4)
  expect_equal(effects$estimate[4], shifted(dose = 10) - shifted(dose = 0))
  expect_equal(marginal_effects(fit, list(x = c(2, 4)))$estimate, shifted(x = 4) - shifted(x = 2))
  expect_identical(marginal_effects(fit, "x", by = "site")$site, levels(data$site))

  table <- means(fit, ~dose, by = "sex", at = list(day = as.Date("2020-04-01")))
  expect_identical(levels(table$sex), c("f", "m"))
  grid <- cbind(table[c("dose", "sex")], x = mean(data$x), z = mean(data$z), day = as.Date("2020-04-01"))
  expect_equal(table$estimate, unname(predict(fit, grid)))
  expect_identical(contrasts(fit, "dose")$contrast, c("5 - 0", "10 - 0", "10 - 5"))
  expect_equal(contrasts(fit, "dose", compare = list(top = c(-1, 0, 1)))$estimate, contrasts(fit, "dose")$estimate[2])
  flagged <- beta_ml(y ~ high, transform(data, high = z > 0))
  expect_identical(
    c(marginal_effects(flagged)$effect, contrasts(flagged, "high")$contrast),
    c("highTRUE", "TRUE - FALSE")
  )
  expect_identical(contrasts(data$arm), stats::contrasts(data$arm))
  mistake(means(fit, "arm"), "x, sex, dose, z, day")
  pdf(NULL)
  on.exit(dev.off())
  expect_invisible(plot(fit, variable = "x"))
})

test_that("group effects and smooths take R's terms", {
  needs("glmmTMB", "mgcv")
  ours <- beta_ml(y ~ log(x) + arm + (1 | site), data)
  theirs <- glmmTMB::glmmTMB(y ~ log(x) + arm + (1 | site), data, glmmTMB::beta_family())
  expect_equal(fixef(ours), fixef(theirs)$cond, tolerance = 1e-3)
  expect_equal(ranef(ours)$site, ranef(theirs)$cond$site, tolerance = 0.01, ignore_attr = "condVar")
  expect_equal(
    VarCorr(ours)$site,
    VarCorr(theirs)$cond$site[,, drop = FALSE],
    tolerance = 0.01,
    ignore_attr = c("stddev", "correlation")
  )
  expect_equal(
    c(logLik(ours), AIC(ours), df.residual(ours)),
    c(logLik(theirs), AIC(theirs), df.residual(theirs)),
    tolerance = 1e-4
  )
  expect_equal(
    predict(ours, data[1:2, 1:3], re.form = NA),
    predict(theirs, type = "response", re.form = NA)[1:2],
    tolerance = 1e-3,
    ignore_attr = TRUE
  )
  expect_identical(unique(as_python(ours)$random_effects$site$term), "Intercept")
  smaller <- update(ours, . ~ . - arm)
  expect_equal(anova(smaller, ours)$Chisq, anova(update(theirs, . ~ . - arm), theirs)$Chisq, tolerance = 1e-3)
  expect_output(
    print(VarCorr(beta_ml(y ~ x + (1 + scale(z) | site), data))),
    "cor((Intercept), scale(z))",
    fixed = TRUE
  )
  # New effects for each replicate spread the sites' means by no fixed pattern.
  pattern <- function(...) {
    sd(tapply(rowMeans(simulate(ours, 200, seed = 1, ...)) - predict(ours, re.form = NA), data$site, mean))
  }
  expect_lt(pattern(re.form = NA), pattern() / 4)

  size <- 6
  smooth <- beta_ml(y ~ s(log(x), k = size) + arm, data)
  gam <- mgcv::gam(y ~ s(log(x), k = 6) + arm, mgcv::betar(), data, method = "REML")
  expect_equal(
    predict(smooth, data[1:5, ], "link", se.fit = TRUE),
    predict(gam, data[1:5, ], se.fit = TRUE),
    tolerance = 0.05,
    ignore_attr = TRUE
  )
  expect_identical(smooths(smooth)[[1]], "s(log(x))")
  expect_identical(marginal_effects(smooth)$effect, c("armb", "armc", "x"))
  expect_output(print(summary(smooth)), "s(log(x))", fixed = TRUE)
})

test_that("outliers, comparisons and refits come as plain data frames", {
  data$y[7] <- 0.999
  beta <- beta_ml(y ~ log(x) | sex, data, subset = -1)
  robust <- update(beta, family = "vib")
  expect_identical(row.names(subset(outliers(robust), flag)), "7")
  ranking <- compare(beta, vib = robust)
  expect_identical(ranking$model, c("vib", "beta"))
  expect_equal(ranking$value, c(AIC(robust), AIC(beta)))
  expect_identical(row.names(anova(beta)), c("log(x)", "(phi)_sex"))
  moved <- sensitivity(beta, "7", families = "beta")
  expect_identical(moved, sensitivity(beta, 6, families = "beta"))
  shifts <- attr(moved, "coefficients")
  expect_identical(shifts$term, names(coef(beta)))
  expect_equal(shifts$after, unname(coef(update(beta, subset = -c(1, 7)))), tolerance = 1e-5)
  folds <- kfold(beta, 4, groups = "site", seed = 1)
  expect_equal(folds$value, sum(attr(folds, "pointwise")))
  expect_gt(folds$value, deviance(beta))
  expect_equal(compare(list(a = beta), ic = "kfold", k = 4, groups = data$site, seed = 1)$value, folds$value)
})

test_that("many fits are those of a loop", {
  data$y[data$arm == "c"][1] <- 2
  expect_warning(
    many <- fit_many(
      list(line = y ~ scale(x), flat = y ~ 1),
      data,
      "beta",
      by = "arm",
      weights = n,
      method = "ml",
      n_jobs = 1
    ),
    "failed"
  ) |>
    suppressWarnings()
  one <- beta_ml(y ~ scale(x), data[data$arm == "b", ], weights = n)
  rows <- subset(many, arm == "b" & formula == "line")
  expect_equal(setNames(rows$estimate, rows$term), coef(one))
  expect_named(attr(many, "errors"), c("c.line", "c.flat"))
  expect_equal(predict(attr(many, "fits")$b.line, data[1:2, ]), predict(one, data[1:2, ]))
  expect_equal(coef(update(attr(many, "fits")$b.line)), coef(one))
})

test_that("a matrix of responses gives the fit of each column", {
  data$x[3] <- NA
  shares <- cbind(one = data$y, two = replace(rev(data$y), 5, NA), bad = 2)
  expect_warning(
    many <- fit_many(~ poly(z, 2) + log(x) | sex, data, "beta", responses = shares, subset = n > 6, n_jobs = 1),
    "failed"
  )
  two <- beta_ml(shares[, 2] ~ poly(z, 2) + log(x) | sex, data, subset = n > 6)
  expect_equal(with(subset(many, response == "two"), setNames(estimate, term)), coef(two), tolerance = 1e-6)
  expect_named(attr(many, "errors"), "bad")
  counts <- fit_many(~z, data, "binomial", responses = "s", trials = "n", by = "sex", n_jobs = 1)
  expect_equal(
    counts$estimate[counts$sex == "m"],
    unname(coef(glm(cbind(s, n - s) ~ z, binomial, data, subset = sex == "m"))),
    tolerance = 1e-6
  )
  mistake(fit_many(y ~ z, data, responses = shares), "no left side")
})

test_that("d, p, q and r follow R's conventions", {
  x <- c(a = 0.1, b = 0.4, c = NA)
  mixture <- function(f) 0.1 * f(x, 0.3 * 50 * 0.2, 0.7 * 50 * 0.2) + 0.9 * f(x, 0.3 * 50, 0.7 * 50)
  expect_equal(dvib(x, 0.3, 50, 0.1, 0.2), mixture(dbeta))
  expect_equal(pvib(x, 0.3, 50, p = 0.1, k = 0.2, lower.tail = FALSE, log.p = TRUE), log1p(-mixture(pbeta)))
  expect_equal(qvib(pvib(x, 0.3, 50, 0.1, 0.2), mu = 0.3, phi = 50, p = 0.1, k = 0.2), x)
  expect_equal(
    dpropreg(0:5, "binomial", mu = c(0.2, 0.5), trials = 5, log = TRUE),
    dbinom(0:5, 5, c(0.2, 0.5), log = TRUE)
  )
  expect_equal(sum(dvibb(0:9, 0.3, 20, 0.1, 0.2, 9)), 1)
  expect_length(dfb(numeric(), 0.3, 20, 0.5, 0.2), 0)
  set.seed(1)
  draws <- rordbeta(4000, 0.3, 10, -2, 2)
  expect_equal(mean(draws == 0), dordbeta(0, 0.3, 10, -2, 2), tolerance = 0.1)
  set.seed(1)
  expect_identical(rordbeta(4000, 0.3, 10, -2, 2), draws)
  mistake(dbr(0.5, 2, 10, 0.1), "`mu`")
})
