# A formula must mean what it means to R.
needs_python()
needs("betareg")
data <- simulated()

expect_as_betareg <- function(call, newdata = NULL) {
  call <- substitute(call)
  ours <- eval(as.call(c(quote(beta_ml), as.list(call)[-1])), parent.frame())
  theirs <- eval(as.call(c(quote(betareg::betareg), as.list(call)[-1])), parent.frame())
  expect_equal(coef(ours), coef(theirs), tolerance = 1e-5)
  expect_equal(fitted(ours), fitted(theirs), tolerance = 1e-6)
  if (!is.null(newdata)) {
    expect_equal(predict(ours, newdata), suppressWarnings(predict(theirs, newdata)), tolerance = 1e-6)
  }
  invisible(ours)
}

test_that("constants and functions are the user's own", {
  k <- -2
  expect_as_betareg(fit(y ~ I(x * k^2), data), data[1:3, ])
  scale <- function(x) x / 100
  log <- function(x) x^2
  s <- function(x) sqrt(x)
  expect_as_betareg(fit(y ~ scale(x) + log(x) + s(count), data), data[1:3, ])
  expect_as_betareg(fit(y ~ sapply(count, function(each) min(each, 5)) + data$x + data[["w"]], data))
  degree <- 2
  expect_named(
    coef(beta_ml(y ~ poly(x, degree), data), "mean"),
    c("(Intercept)", "poly(x, degree)1", "poly(x, degree)2")
  )
  elsewhere <- local({
    degree <- 3
    ~ poly(count, degree)
  })
  expect_length(coef(beta_ml(y ~ x, data, phi_formula = elsewhere), "precision"), 4)
  mistake(beta_ml(y ~ poly(x, degree), data, phi_formula = elsewhere), "different things")
})

test_that("terms are evaluated before the subset is taken", {
  for (formula in c(y ~ scale(x), y ~ splines::ns(x, 3), y ~ poly(x, 2) * flag | poly(count, 2))) {
    expect_as_betareg(fit(formula, data, subset = count > 2), data[1:3, ])
  }
  for (formula in c(
    y ~ cut(x, 3),
    y ~ I(x > median(x)),
    y ~ I(scale(x)^2),
    y ~ I(x - mean(x)),
    y ~ relevel(factor(text), "b")
  )) {
    ours <- expect_as_betareg(fit(formula, data, subset = count > 2))
    # Unlike R's, these keep what they estimated.
    rows <- names(fitted(ours))[1:2]
    expect_equal(predict(ours, data[rows, ]), fitted(ours)[1:2])
  }
  expect_as_betareg(fit(y ~ x + g, data, subset = c(1:80, 1:20)))
})

test_that("a term that cannot follow new rows says so", {
  ranked <- beta_ml(y ~ rank(x), data)
  expect_warning(predict(ranked, data[1:3, ]), "depends on the other rows", class = "propreg_DataWarning")
  mistake(marginal_effects(ranked), "rank(x)")
  mistake(predict(beta_ml(y ~ data$x, data), data), "no value for new rows")
  x <- data$x
  mistake(predict(beta_ml(y ~ log(x + 9), data), data["w"]), "lacks the column `x`")
})

test_that("labelled columns, times and matrices are R's", {
  needs("haven")
  data$coded <- haven::labelled_spss(replace(data$x, 1:9, -99), c(refused = -99), na_values = -99)
  ours <- expect_as_betareg(fit(y ~ coded, data))
  expect_identical(unname(is.na(predict(ours, data[9:10, ]))), c(TRUE, FALSE))
  data$a <- as.POSIXct("2020-01-01", "UTC") + 3600 * data$w
  data$b <- data$a + 86400 * (1 + data$count)
  expect_as_betareg(fit(y ~ as.numeric(b - a) + weekdays(day), data), data[1:20, ])
  data$both <- cbind(one = data$x, two = data$w)
  expect_as_betareg(fit(y ~ both * flag + cbind(count, count^2), data), data[1:3, ])
  data$counts <- cbind(data$count, data$w)
  expect_equal(
    coef(propreg(counts ~ x, data, binomial, method = "ml")),
    coef(glm(counts ~ x, binomial, data)),
    tolerance = 1e-6
  )
})

test_that("any contrasts are kept, from the factor, the call or the options", {
  data <- droplevels(data)
  contrasts(data$g) <- cbind(odd = c(1, 2, 7), c(0, 1 / 3, 0))
  contrasts(data$dose, 1) <- cbind(c(-1, 0, 2))
  expect_as_betareg(fit(y ~ g * x + dose | g, data), data[1:3, ])
  expect_as_betareg(fit(y ~ 0 + dose + g:x + C(factor(w), helmert), data))
  like_lm <- function(...) expect_named(coef(beta_ml(...), "mean"), names(coef(lm(...))))
  like_lm(formula = y ~ text, data = data, contrasts = list(text = "contr.helmert"))
  old <- options(contrasts = c("contr.sum", "contr.helmert"))
  on.exit(options(old))
  ours <- expect_as_betareg(fit(y ~ flag * text + ordered(w), data), data[1:9, ])
  design <- model.matrix(y ~ flag * text + ordered(w), data)
  options(old)
  expect_equal(model.matrix(ours), design)
})

test_that("na.action is obeyed", {
  data$x[2] <- NA
  excluded <- beta_ml(y ~ x, data, na.action = na.exclude)
  for (values in list(fitted(excluded), residuals(excluded), residuals(excluded, "pearson"), hatvalues(excluded))) {
    expect_identical(which(is.na(values)), c(r2 = 2L))
  }
  expect_identical(nobs(excluded), 119L)
  expect_length(predict(excluded, data, na.action = na.omit), 119)
  old <- options(na.action = "na.fail")
  on.exit(options(old))
  mistake(beta_ml(y ~ x, data), "missing values")
})

test_that("weights enter residuals and influence as in betareg, and rows of weight 0 stay", {
  data$w[1:5] <- 0
  ours <- expect_as_betareg(fit(y ~ x + g, data, weights = w))
  theirs <- betareg::betareg(y ~ x + g, data, weights = w)
  for (type in c("pearson", "response", "deviance", "weighted", "sweighted", "sweighted2")) {
    expect_equal(residuals(ours, type), residuals(theirs, type), tolerance = 1e-5)
  }
  expect_equal(hatvalues(ours), hatvalues(theirs), tolerance = 1e-5)
  expect_equal(cooks.distance(ours), cooks.distance(theirs), tolerance = 1e-5)
  expect_equal(weights(ours), unname(weights(theirs)))
  expect_identical(nobs(ours), nobs(theirs))
  pearson <- function(fit) residuals(update(fit, weights = w / 7), "pearson")
  expect_equal(pearson(propreg(y ~ x + g, data, "beta", weights = w, method = "ml")), pearson(theirs), tolerance = 1e-5)

  data$text[1] <- "alone"
  expect_identical(which(is.na(fitted(beta_ml(y ~ text, data, weights = w)))), c(r1 = 1L))
  counts <- propreg(cbind(count * (w > 0), w) ~ x, data, binomial, method = "ml")
  expect_identical(unname(which(is.na(residuals(counts)))), 1:5)
  expect_identical(dim(simulate(counts, 2)), c(120L, 2L))
})

test_that("the model frame, the terms and the design are those of lm", {
  formula <- y ~ poly(x, 2) + g * log(w) + offset(count / 10)
  ours <- beta_ml(y ~ poly(x, 2) + g * log(w) + offset(count / 10) | flag, data, subset = count > 1)
  theirs <- lm(formula, data, subset = count > 1)
  expect_equal(model.matrix(ours), model.matrix(theirs))
  expect_equal(model.frame(ours)[names(model.frame(theirs))], model.frame(theirs), ignore_attr = "terms")
  expect_identical(attr(terms(ours), "factors"), attr(terms(theirs), "factors"))
  expect_identical(colnames(model.matrix(ours, "precision")), c("(Intercept)", "flagTRUE"))
  expect_equal(
    model.matrix(ours, data = data[1:2, ])[, 2],
    predict(poly(data$x, 2), data$x[1:2])[, 1],
    ignore_attr = TRUE
  )
})

test_that("as_python() keeps the user's variables, and a file that Python can predict from", {
  new <- data.frame(x = c(0, 1), count = c(2, 3))
  plain <- as_python(beta_ml(y ~ poly(x, 2) + log(count + 1), data))
  expect_identical(names(plain$params)[2:4], c("poly(x, 2)[1]", "poly(x, 2)[2]", "log(count + 1)"))
  expect_identical(row.names(plain$marginal_effects()), c("x", "count"))
  plain$save(path <- tempfile())
  loaded <- reticulate::import("propreg")$load(path)
  expect_equal(as.vector(loaded$predict(new)), unname(predict(beta_ml(y ~ poly(x, 2) + log(count + 1), data), new)))
  twice <- function(x) 2 * x
  own <- beta_ml(y ~ twice(x), data)
  expect_equal(as.vector(as_python(own)$predict(new)), unname(predict(own, new)))
})

test_that("a fit that the first release stored gives the answers that it gave", {
  for (each in readRDS(test_path("saved", "release-0.1.0.rds"))) {
    expect_identical(coef(each$fit), each$coef)
    expect_equal(vcov(each$fit), each$vcov)
    expect_equal(fitted(each$fit), each$fitted)
    expect_equal(predict(each$fit, each$newdata), each$predict)
    expect_equal(predict(each$fit, each$newdata, interval = "confidence"), each$bands)
    # With group effects, a row's residual is now that of the fit without it.
    if (!"groups" %in% each$fit$blocks) {
      expect_equal(residuals(each$fit), each$residuals)
    }
    expect_output(print(summary(each$fit)), "(Intercept)", fixed = TRUE)
    expect_true("x" %in% marginal_effects(each$fit)$effect)
    mistake(model.frame(each$fit), "update(fit)")
  }
})
