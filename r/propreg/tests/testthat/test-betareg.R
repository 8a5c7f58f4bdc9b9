needs_python()
skip_if_not_installed("betareg")

expect_like_betareg <- function(ours, theirs, newdata) {
  expect_equal(coef(ours), coef(theirs), tolerance = 1e-5)
  expect_equal(fitted(ours), fitted(theirs), tolerance = 1e-6)
  expect_equal(as.numeric(logLik(ours)), as.numeric(logLik(theirs)), tolerance = 1e-8)
  expect_equal(AIC(ours), AIC(theirs), tolerance = 1e-8)
  expect_identical(nobs(ours), nobs(theirs))
  for (type in c("response", "link", "precision", "variance")) {
    # betareg warns of any factor in `newdata` that has contrasts.
    expected <- setNames(as.vector(suppressWarnings(predict(theirs, newdata, type = type))), row.names(newdata))
    expect_equal(predict(ours, newdata, type = type), expected, tolerance = 1e-5)
  }
}

test_that("betareg's own examples give its coefficients, names and predictions", {
  data("GasolineYield", "FoodExpenditure", package = "betareg", envir = environment())
  for (formula in c(yield ~ batch + temp, yield ~ batch + temp | temp)) {
    expect_like_betareg(beta_ml(formula, GasolineYield), betareg::betareg(formula, GasolineYield), GasolineYield[5:1, ])
  }
  formula <- I(food / income) ~ income + persons
  for (link in c("logit", "probit", "cloglog", "loglog")) {
    theirs <- betareg::betareg(formula, FoodExpenditure, link = link)
    expect_like_betareg(beta_ml(formula, FoodExpenditure, link = link), theirs, FoodExpenditure[1:3, ])
  }
})

test_that("every kind of column, with missing values, means what it means to betareg", {
  data <- simulated()
  data$`body mass` <- data$x^2
  for (i in 1:6) {
    data[i, c("x", "count", "flag", "text", "g", "dose")[i]] <- NA
  }
  formula <- y ~ x * g + count + flag + text + dose + day + log(`body mass`) | flag + x
  expect_like_betareg(beta_ml(formula, data), betareg::betareg(formula, data), data[7:20, ])
  expect_identical(is.na(predict(beta_ml(formula, data), data[6:7, ])), c(r6 = TRUE, r7 = FALSE))
})

test_that("weights, offset and subset are evaluated in the data", {
  data <- simulated()
  ours <- beta_ml(y ~ x | flag, data, weights = w, offset = count / 10, subset = text != "a")
  theirs <- betareg::betareg(y ~ x + offset(count / 10) | flag, data, weights = w, subset = text != "a")
  expect_equal(coef(ours), coef(theirs), tolerance = 1e-5)
  expect_equal(fitted(ours), fitted(theirs), tolerance = 1e-6)
  expect_identical(coef(beta_ml(y ~ x, data, weights = "w")), coef(beta_ml(y ~ x, data, weights = w)))
})

test_that("submodels, errors, quantiles and residuals are betareg's", {
  data <- simulated()
  ours <- beta_ml(y ~ poly(x, 2) + g | x, data)
  theirs <- betareg::betareg(y ~ poly(x, 2) + g | x, data, hessian = TRUE)
  for (model in c("full", "mean", "precision")) {
    expect_equal(coef(ours, model), coef(theirs, model), tolerance = 1e-4)
    expect_equal(vcov(ours, model), vcov(theirs, model), tolerance = 1e-3)
  }
  expect_equal(confint(ours, level = 0.9), confint(theirs, level = 0.9), tolerance = 1e-3)
  expect_equal(summary(ours)$coefficients, summary(theirs)$coefficients, tolerance = 1e-3)
  for (type in c("quantile", "pearson", "response")) {
    expect_equal(residuals(ours, type), residuals(theirs, type), tolerance = 1e-4)
  }
  quantiles <- function(fit) predict(fit, data[1:4, ], type = "quantile", at = c(0.1, 0.9))
  expect_equal(unname(quantiles(ours)), unname(quantiles(theirs)), tolerance = 1e-4)
})

test_that("a factor's own contrasts are kept", {
  data <- droplevels(simulated()[c("y", "x", "g")])
  names(data)[3] <- "my g"
  choices <- list("contr.sum", contr.helmert(3), contr.poly(3), contr.treatment(3, 2), contr.SAS(levels(data$`my g`)))
  for (choice in choices) {
    contrasts(data$`my g`) <- choice
    for (formula in c(y ~ x * `my g` | `my g`, y ~ .)) {
      ours <- beta_ml(formula, data)
      expect_equal(coef(ours), coef(betareg::betareg(formula, data)), tolerance = 1e-5)
      expect_equal(predict(ours, droplevels(data[2, ])), fitted(ours)[2])
    }
  }
})
