needs_python()
data <- simulated()

test_that("tibbles, lists and text formulas give the same fit", {
  skip_if_not_installed("tibble")
  expected <- coef(beta_ml(y ~ x + g, data))
  odd <- tibble::as_tibble(data)
  odd$unused <- as.list(data$x)
  expect_identical(coef(beta_ml(y ~ x + g, odd)), expected)
  expect_identical(coef(beta_ml("y ~ x + g", as.list(data))), expected)
  expect_identical(coef(beta_ml(y ~ ., data[c("x", "y", "g")])), expected)
  fit <- propreg(y ~ x, data, "beta", method = "ml")
  expect_identical(coef(update(fit, . ~ . + g)), expected)
})

test_that("variables and constants are found in the formula's environment", {
  expected <- unname(coef(beta_ml(y ~ poly(x, 2) + cut(count, c(-1, 3, 99)), data)))
  outcome <- data$y
  z <- data$x
  c <- 2
  breaks <- c(-1, 3, 99)
  expect_identical(unname(coef(beta_ml(y ~ poly(z, c) + cut(count, breaks), data))), expected)
  fit <- beta_ml(outcome ~ z)
  expect_equal(unname(predict(fit, list(z = z[1:2]))), unname(fitted(beta_ml(y ~ x, data))[1:2]))
  expect_named(coef(beta_ml(y ~ . + exp(z), data[c("y", "w")]), "mean"), c("(Intercept)", "w", "exp(z)"))
})

test_that("the names of columns and levels stay text", {
  awkward <- c("'); stop('x", "caf\u00e9 \\ \"q\"", "%s {0}")
  data$g <- factor(awkward[as.integer(droplevels(data$g))], awkward)
  names(data)[1] <- "it's \"x\""
  formula <- y ~ `it's "x"` + g
  expect_named(coef(beta_ml(formula, data), "mean"), colnames(model.matrix(formula, data)))
  expect_error(propreg("stop('ran')", data), "must be a formula")
})

test_that("one new row, or none, can be predicted", {
  fit <- beta_ml(y ~ x + text + dose + flag, data)
  expect_equal(predict(fit, data[3, ]), fitted(fit)[3])
  expect_length(predict(fit, data[0, ]), 0)
  expect_identical(dim(simulate(fit, newdata = data[3, ])), c(1L, 1L))
})

test_that("counts, masses and clusters reach Python", {
  counts <- propreg(cbind(count, w) ~ x, data, "binomial", method = "ml")
  expect_equal(coef(counts), coef(glm(cbind(count, w) ~ x, binomial, data)), tolerance = 1e-6)
  clustered <- beta_ml(y ~ x, data, cov_type = "cluster", groups = day)
  expect_identical(summary(clustered)$cov_type, "cluster")
  data$y[1:12] <- 0
  expect_equal(coef(beta_ml(y ~ x, data, zero_formula = ~1), "zero"), c("(Intercept)" = qlogis(0.1)), tolerance = 1e-6)
})

test_that("mistakes are plain R errors that name the cause", {
  mistake(propreg(y ~ cuont, data), "Did you mean 'count'")
  mistake(propreg(y ~ x, data, family = "bta"), "'beta'")
  mistake(propreg(y ~ x, data, metod = "ml"), "'method'")
  mistake(propreg(y ~ x, transform(data, y = replace(y, 7, 2))), "r7")
  mistake(propreg(y ~ x, data, weights = 1:3), "3 values")
  mistake(propreg(y ~ x, data, 3), "in quotes")
  mistake(predict(beta_ml(y ~ x, data), population = NA), "NA")
  mistake(predict(beta_ml(y ~ count, data), data.frame(cuont = 1)), "cuont")
  mistake(propreg(y ~ x, 1:3), "data frame")
  mistake(propreg(y ~ x, data, priors = list(x = 1)), "prior_normal")
  mistake(predict(beta_ml(y ~ g, data), data.frame(g = "new")), "not seen")
  mistake(predict(beta_ml(y ~ g, data), new_data = data), "new_data")
})

test_that("update() changes each part of a formula alone", {
  fit <- propreg(y ~ x + g | flag, data, "beta", method = "ml", link = "probit")
  same <- function(refit, formula) expect_identical(coef(refit), coef(beta_ml(formula, data, link = "probit")))
  same(update(fit, . ~ . - g), y ~ x | flag)
  same(update(fit, ~ . | . + count), y ~ x + g | flag + count)
  same(update(update(fit, . ~ x | 1), . ~ . | g), y ~ x | g)
  expect_identical(coef(update(fit, link = NULL, subset = x > 0)), coef(beta_ml(y ~ x + g | flag, data[data$x > 0, ])))
  grouped <- update(propreg(y ~ x, data, "beta", method = "ml"), . ~ . + (1 | g) | flag, evaluate = FALSE)
  expect_identical(deparse(grouped$formula), "y ~ x + (1 | g) | flag")
})
