needs_python()
data <- rowers()
fit <- propreg(fat ~ LBM, data, family = "vib", priors = "published", draws = 4000, target_accept = 0.95, seed = 1)

test_that("the VIB row of Table 1 in Di Brisco, Migliorati and Ongaro (2020) comes out", {
  published <- c("(Intercept)" = 0.631, LBM = -0.035, "(phi)" = 231, "(p)" = 0.219, "(k)" = 0.157)
  expect_named(coef(fit), names(published))
  # A tenth of a posterior sd, or the rounding of the table.
  expect_true(all(abs(coef(fit) - published) < c(0.03, 0.0006, 12, 0.018, 0.017)))
  expect_lt(abs(as_python(fit)$waic(penalty = 1L)$value + 144.8), 0.3)
})

test_that("loo and posterior take the fit, and agree with Python", {
  skip_if_not_installed("loo")
  skip_if_not_installed("posterior")
  waic <- function(fit) suppressWarnings(loo::waic(fit))$estimates["waic", "Estimate"]
  expect_equal(waic(fit), as_python(fit)$waic()$value)
  # The rowers' outliers have Pareto k near the limit at which loo warns.
  expect_equal(
    suppressWarnings(loo::loo(fit))$estimates["looic", "Estimate"],
    as_python(fit)$loo()$value,
    tolerance = 1e-3
  )
  weighted <- propreg(I(100 * y) ~ x, simulated(), "beta", weights = w, bounds = c(0, 100), seed = 1)
  expect_equal(waic(weighted), as_python(weighted)$waic()$value)

  draws <- posterior::as_draws_df(fit)
  expect_identical(c(posterior::nchains(draws), posterior::niterations(draws)), c(4L, 4000L))
  expect_equal(colMeans(posterior::as_draws_matrix(draws)), coef(fit))
  ess <- posterior::ess_bulk(posterior::extract_variable_matrix(draws, "LBM"))
  expect_equal(ess, summary(fit)$coefficients$mean["LBM", "ESS"], tolerance = 0.01)
})

test_that("the methods give R's shapes", {
  expect_output(print(fit), "(Intercept)", fixed = TRUE)
  expect_output(print(summary(fit)), "4 chains of 4000 draws")
  expect_identical(dimnames(confint(fit, "LBM")), list("LBM", c("2.5 %", "97.5 %")))
  expect_named(residuals(fit), row.names(data))
  bands <- predict(fit, data.frame(LBM = 60, row.names = "new"), interval = "prediction")
  expect_identical(dimnames(bands), list("new", c("fit", "lwr", "upr")))
  expect_true(bands[, "lwr"] < bands[, "fit"] && bands[, "fit"] < bands[, "upr"])
  replicates <- simulate(fit, 200, seed = 1)
  expect_identical(dimnames(replicates), list(row.names(data), paste0("sim_", 1:200)))
  expect_equal(rowMeans(replicates), fitted(fit), tolerance = 0.03)
  expect_identical(dim(prior_predictive(update(fit, priors = NULL, draws = 500), 3)), c(nrow(data), 3L))
  expect_error(logLik(fit), "maximum likelihood", class = "propreg_error")
})

test_that("plot draws an image on the device", {
  path <- tempfile(fileext = ".pdf")
  pdf(path)
  expect_invisible(plot(fit))
  plot(fit, "trace")
  dev.off()
  expect_gt(file.size(path), 20000)
  pdf(NULL)
  expect_error(plot(fit, "nothing"), "nothing", class = "propreg_error")
  graphics.off()
})

test_that("set.seed repeats a fit, and priors go by R's names", {
  priors <- list(sexmale = prior_normal(2, 0.001), "(phi)" = prior_uniform(5, 6))
  again <- function() {
    set.seed(3)
    propreg(fat ~ sex, data, "beta", priors = priors)
  }
  found <- coef(again())
  expect_identical(found, coef(again()))
  expect_equal(found[["sexmale"]], 2, tolerance = 1e-3)
  expect_true(found[["(phi)"]] > 5 && found[["(phi)"]] < 6)
  expect_error(propreg(fat ~ LBM, data, priors = priors), "sexmale", class = "propreg_error")
})

test_that("other parameters and group effects have R's names", {
  quick <- function(...) suppressWarnings(propreg(..., draws = 20, tune = 20, chains = 1, seed = 1))
  expect_named(
    coef(quick(fat ~ LBM, data, k_formula = ~sex, priors = prior_published(0.01))),
    c("(Intercept)", "LBM", "(phi)", "(p)", "(k)_(Intercept)", "(k)_sexmale")
  )
  expect_named(
    coef(quick(y ~ x + (1 + x | count), simulated(), "beta"), "groups"),
    c("sd((Intercept)|count)", "sd(x|count)", "cor((Intercept),x|count)")
  )
  expect_warning(propreg(fat ~ LBM, data, draws = 10, seed = 1), class = "propreg_ConvergenceWarning")
})

test_that("readRDS in a new process gives a working fit", {
  paths <- c(tempfile(), tempfile(), tempfile())
  saveRDS(fit, paths[1])
  writeLines(
    c(
      "library(propreg)",
      "paths <- commandArgs(TRUE)",
      "fit <- readRDS(paths[1])",
      "saveRDS(list(predict(fit, data.frame(LBM = 60)), vcov(fit), residuals(fit)), paths[2])"
    ),
    paths[3]
  )
  expect_identical(system2(file.path(R.home("bin"), "Rscript"), shQuote(paths[c(3, 1, 2)])), 0L)
  expect_identical(readRDS(paths[2]), list(predict(fit, data.frame(LBM = 60)), vcov(fit), residuals(fit)))
})
