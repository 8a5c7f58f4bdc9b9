needs_python()
data <- trial()

test_that("betareg's arguments give betareg's numbers", {
  needs("betareg")
  same <- function(...) {
    ours <- propreg(y ~ x + arm, data, "beta", method = "ml", ...)
    theirs <- betareg::betareg(y ~ x + arm, data, ...)
    expect_equal(coef(ours), coef(theirs), tolerance = 1e-5)
    if ("hessian" %in% ...names()) expect_equal(vcov(ours), vcov(theirs), tolerance = 1e-3)
  }
  same(link.phi = "log", hessian = FALSE)
  same(link.phi = "identity", link = make.link("probit"), hessian = TRUE)
  same(type = "BC")
  same(type = "BR")
  same(phi = FALSE)
  mistake(beta_ml(y ~ x | z, data, link.phi = "sqrt"), "link.phi = \"log\"")

  ours <- beta_ml(y ~ x | z, data)
  theirs <- betareg::betareg(y ~ x | z, data)
  for (type in c("probability", "density")) {
    for (at in list(0.4, c(0.3, 0.4), c(0.3, 0.4, 0.5))) {
      expect_equal(
        predict(ours, data[1:3, ], type, at = at),
        predict(theirs, data[1:3, ], type = type, at = at),
        tolerance = 1e-4
      )
    }
  }
  expect_equal(
    predict(ours, data[1:3, ], "parameters"),
    predict(theirs, data[1:3, ], type = "parameters"),
    tolerance = 1e-4
  )
  pdf(NULL)
  on.exit(dev.off())
  expect_invisible(plot(ours, which = 1:6, type = "deviance", sub.caption = ""))
})

test_that("glmmTMB's and glm's arguments give their numbers", {
  needs("glmmTMB")
  data$y[data$z > 1.2 | data$n == 5] <- 0
  ours <- propreg(y ~ x, data, glmmTMB::beta_family("probit"), dispformula = ~arm, ziformula = ~., method = "ml")
  theirs <- glmmTMB::glmmTMB(y ~ x, data, glmmTMB::beta_family("probit"), dispformula = ~arm, ziformula = ~x)
  for (part in c("cond", "disp", "zi")) {
    expect_equal(fixef(ours, part), fixef(theirs)[[part]], tolerance = 1e-3)
  }
  for (type in c("response", "conditional", "zprob", "disp")) {
    expect_equal(
      predict(ours, type = type, se.fit = TRUE),
      predict(theirs, type = type, se.fit = TRUE),
      tolerance = 1e-3,
      ignore_attr = TRUE
    )
  }
  shares <- propreg(s / n ~ x, data, binomial("cloglog"), weights = n, method = "ml")
  expected <- glm(s / n ~ x, binomial("cloglog"), data, weights = n)
  expect_equal(coef(shares), coef(expected), tolerance = 1e-5)
  expect_equal(logLik(shares), logLik(expected), ignore_attr = TRUE)
  expect_true(all(simulate(shares, 50, newdata = data.frame(x = 1, n = 3)) %in% 0:3))
  for (formula in c(s | trials(n) ~ x, prop(s, n) ~ x)) {
    expect_equal(coef(propreg(formula, data, binomial("cloglog"), method = "ml")), coef(shares))
  }
  expect_equal(coef(propreg(sex ~ x, data, method = "ml")), coef(glm(sex ~ x, binomial, data)), tolerance = 1e-6)
})

test_that("the ends of an interval are R's to evaluate", {
  width <- 1e-4
  expect_equal(
    coef(beta_ml(interval(y - width, high = y + width) ~ x, data)),
    coef(beta_ml(y ~ x, data)),
    tolerance = 1e-4
  )
})

test_that("FlexReg's arguments work or get their rewrite", {
  expect_identical(
    coef(propreg(y ~ x, data, type = "Beta", link.mu = "probit", method = "ml")),
    coef(beta_ml(y ~ x, data, link = "probit"))
  )
  mistake(propreg(y ~ x, data, type = "VIB", n.iter = 5000), "draws = 2500, tune = 2500")
  mistake(propreg(y ~ x, data, "beta", type = "VIB"), "disagree")
  mistake(propreg(s ~ x, data, type = "FBB", n = 20), "cbind(y, n - y)")
  mistake(propreg(y ~ x, data, poisson), "family object")
})

test_that("no argument is passed over, and messages are in R's syntax", {
  fit <- beta_ml(y ~ log(x), data)
  methods <- list(
    coef,
    vcov,
    confint,
    summary,
    fitted,
    residuals,
    logLik,
    nobs,
    anova,
    simulate,
    hatvalues,
    cooks.distance,
    weights,
    deviance,
    df.residual,
    marginal_effects,
    ranef,
    fixef,
    VarCorr,
    posterior_predict,
    kfold,
    model.matrix
  )
  for (method in methods) {
    mistake(method(fit, nonsense = 1), "Unknown argument 'nonsense'")
  }
  expect_equal(vcov(fit, type = "HC0"), vcov(update(fit, cov_type = "HC0")))
  expect_gt(max(abs(confint(fit, method = "profile") - confint(fit))), 1e-3)
  mistake(beta_ml(I(100 * y) ~ x, data), "bounds = c(0, 100)")
  mistake(logLik(suppressWarnings(propreg(y ~ x, data, "beta", draws = 10, chains = 1))), "method = \"ml\"")
  mistake(beta_ml(y ~ log(x) + I(2 * log(x)), data), " I(2 * log(x)) ")
})
