# For a beta fit, each package must give what it gives for betareg's or glmmTMB's. For vib it must run.
needs_python()
needs("betareg", "glmmTMB")
data <- trial()
ours <- propreg(y ~ log(x) + arm * sex | z, data, "beta", method = "ml")
theirs <- betareg::betareg(y ~ log(x) + arm * sex | z, data, hessian = TRUE)
mixed <- propreg(y ~ log(x) + arm * sex + (1 | site), data, "beta", method = "ml")
tmb <- glmmTMB::glmmTMB(y ~ log(x) + arm * sex + (1 | site), data, glmmTMB::beta_family())
robust <- list(
  ml = propreg(y ~ log(x) + arm * sex, data, "vib", method = "ml"),
  nuts = propreg(y ~ log(x) + arm * sex, data, "vib", draws = 500, seed = 1)
)

# The same numbers from both fits, and finite ones from the robust fits.
expect_alike <- function(numbers, a = ours, b = theirs, tolerance = 2e-3, others = robust) {
  flat <- function(fit) unname(unlist(suppressMessages(numbers(fit))))
  expect_equal(flat(a), flat(b), tolerance = tolerance)
  for (fit in others) {
    expect_true(length(found <- flat(fit)) && all(is.finite(found)))
  }
}

test_that("emmeans", {
  needs("emmeans", "coda")
  table <- function(grid) as.data.frame(summary(grid, infer = c(TRUE, FALSE), frequentist = TRUE))[-(1:2)][-3]
  expect_alike(function(fit) table(emmeans::emmeans(fit, ~ arm | sex, type = "response")), mixed, tmb)
  expect_alike(function(fit) table(pairs(emmeans::emmeans(fit, ~ arm | sex, type = "response"))), mixed, tmb)
  expect_alike(function(fit) table(emmeans::emtrends(fit, ~ arm | sex, "x")), mixed, tmb)
  expect_alike(function(fit) emmeans::joint_tests(fit)$F.ratio, mixed, tmb, 0.01)
  expect_true("lower.HPD" %in% names(summary(emmeans::emmeans(robust$nuts, ~ arm | sex))))

  smooth <- beta_ml(I(100 * y) ~ s(x, k = 5) + arm, data, bounds = c(0, 100), link = "loglog")
  found <- summary(emmeans::emmeans(smooth, ~arm, at = list(x = 2), type = "response"))
  expect_equal(found[2:3], means(smooth, "arm", at = list(x = 2))[2:3], tolerance = 1e-4, ignore_attr = TRUE)
})

test_that("an empty cell is not estimable", {
  needs("emmeans", "sandwich")
  fit <- beta_ml(y ~ arm * sex, data, subset = arm != "c" | sex != "m")
  expect_identical(names(which(is.na(coef(fit)))), "armc:sexm")
  expect_identical(which(is.na(summary(emmeans::emmeans(fit, ~ arm * sex))$emmean)), 6L)
  expect_identical(colnames(sandwich::sandwich(fit)), names(coef(fit, complete = FALSE)))
})

test_that("marginaleffects", {
  needs("marginaleffects")
  numbers <- function(table) table[c("estimate", "std.error")]
  expect_alike(function(fit) numbers(marginaleffects::avg_slopes(fit, variables = c("x", "arm"))))
  expect_alike(function(fit) {
    numbers(marginaleffects::predictions(fit, newdata = marginaleffects::datagrid(arm = unique)))
  })
  expect_alike(
    function(fit) numbers(marginaleffects::avg_comparisons(fit, variables = "z", type = "precision")),
    others = NULL
  )
  many <- transform(data[rep(1:240, 4), ], id = factor(rep_len(1:210, 960)))
  absorbed <- beta_ml(y ~ x + id, many)
  expect_equal(marginaleffects::get_vcov(absorbed), vcov(absorbed))
  expect_output(print(summary(absorbed)), "209 coefficients from id2 on")
  moved <- marginaleffects::set_coef(absorbed, coef(absorbed) + (names(coef(absorbed)) == "id2"))
  expect_equal(predict(moved, type = "link") - predict(absorbed, type = "link"), 1 * (many$id == 2), ignore_attr = TRUE)
  smooth <- beta_ml(y ~ s(x, k = 5) + (1 | site), data)
  found <- suppressWarnings(marginaleffects::avg_slopes(smooth, variables = "x", re.form = NA))
  expect_equal(
    unlist(numbers(found)),
    unlist(marginal_effects(smooth, "x", population = "typical")[2:3]),
    tolerance = 1e-3,
    ignore_attr = TRUE
  )
})

test_that("car, lmtest, drop1 and step", {
  needs("car", "lmtest")
  for (type in 2:3) {
    expect_alike(function(fit) car::Anova(fit, type = type)$Chisq, mixed, tmb)
  }
  expect_alike(function(fit) car::linearHypothesis(fit, "armb = armc")$Chisq[2])
  expect_alike(function(fit) lmtest::coeftest(fit)[1:7, ])
  expect_alike(function(fit) lmtest::lrtest(fit, update(fit, . ~ . - log(x)))$Chisq[2], others = robust["ml"])
  expect_alike(function(fit) drop1(fit, test = "Chisq")[-1, ], mixed, tmb, others = robust["ml"])
  expect_equal(anova(mixed)$Chisq, car::Anova(tmb)$Chisq, tolerance = 2e-3)
  chosen <- step(propreg(y ~ log(x) + n | z, data, "beta", method = "ml"), trace = 0)
  expect_identical(deparse(formula(chosen)), "y ~ log(x) | z")
  grown <- step(propreg(y ~ 1 | z, data, "beta", method = "ml"), ~ . + log(x) + n, trace = 0)
  expect_identical(coef(grown), coef(chosen))
  expect_identical(rownames(add1(mixed, ~ . + n)), c("<none>", "n"))
  expect_identical(coef(update(step(chosen, trace = 0))), coef(chosen))
})

test_that("sandwich", {
  needs("sandwich")
  expect_alike(sandwich::estfun)
  expect_alike(sandwich::sandwich)
  expect_alike(function(fit) sandwich::vcovCL(fit, cluster = data$site))
  expect_alike(function(fit) sandwich::vcovCL(fit, cluster = ~site), others = NULL)
  expect_equal(sandwich::sandwich(update(ours, cov_type = "HC0")), vcov(ours, type = "HC0"), tolerance = 1e-6)
})

test_that("broom, modelsummary and ggplot2", {
  needs("broom", "modelsummary", "ggplot2")
  expect_equal(
    broom::tidy(ours, conf.int = TRUE),
    as.data.frame(broom::tidy(theirs, conf.int = TRUE)),
    tolerance = 2e-3
  )
  expect_equal(broom::glance(ours), as.data.frame(broom::glance(theirs))[names(broom::glance(ours))], tolerance = 1e-4)
  expect_alike(function(fit) broom::augment(fit)[c(".fitted", ".resid")])
  expect_alike(function(fit) modelsummary::get_estimates(fit)[1:7, c("estimate", "std.error", "conf.low")])
  for (fit in c(list(ours, mixed), robust)) {
    table <- modelsummary::modelsummary(fit, output = "data.frame")
    expect_true(all(c("log(x)", "Num.Obs.") %in% table$term))
  }
  expect_equal(
    modelsummary::get_estimates(ours, vcov = sandwich::sandwich(ours))$std.error,
    unname(sqrt(diag(vcov(ours, type = "HC0"))))
  )
  layer <- ggplot2::geom_smooth(method = propreg, formula = y ~ x, method.args = list(family = "beta", method = "ml"))
  drawn <- ggplot2::layer_data(ggplot2::ggplot(data, ggplot2::aes(x, y)) + layer)
  expect_equal(
    as.matrix(drawn[c("y", "ymin", "ymax")]),
    predict(beta_ml(y ~ x, data), drawn["x"], interval = "confidence"),
    ignore_attr = TRUE
  )
})

test_that("ggeffects and insight", {
  needs("ggeffects", "insight")
  numbers <- function(table) as.data.frame(table)[c("predicted", "std.error", "conf.low", "conf.high")]
  expect_alike(function(fit) numbers(ggeffects::ggpredict(fit, c("x [1, 3]", "arm"))), mixed, tmb)
  expect_alike(function(fit) numbers(ggeffects::ggemmeans(fit, c("arm", "sex"))), mixed, tmb, others = robust["ml"])
  expect_identical(insight::find_variables(mixed), insight::find_variables(tmb))
})

test_that("DHARMa", {
  needs("DHARMa")
  # DHARMa warns of any class that is not on its own list.
  residuals <- function(fit, ...) suppressWarnings(DHARMa::simulateResiduals(fit, 1000, ...))$scaledResiduals
  expect_lt(max(abs(residuals(mixed) - residuals(tmb))), 0.1)
  for (fit in robust) {
    expect_lt(max(abs(residuals(fit) - pnorm(stats::residuals(fit)))), 0.07)
  }
  counts <- propreg(s / n ~ x, data, "betabinomial", weights = n, method = "ml")
  found <- suppressWarnings(DHARMa::simulateResiduals(counts, 5, refit = TRUE))
  expect_true(found$integerResponse)
  expect_equal(unname(found$observedResponse), data$s)
  expect_equal(rowMeans(found$refittedFixedEffects), unname(fixef(counts)), tolerance = 0.5)
})

test_that("bayesplot", {
  needs("bayesplot")
  for (fit in robust) {
    expect_s3_class(bayesplot::pp_check(fit), "ggplot")
    expect_equal(bayesplot::mcmc_intervals_data(as.array(fit), "log(x)")$m, coef(fit)[["log(x)"]], tolerance = 0.02)
    expect_identical(dim(posterior_predict(fit, data[1:2, ], 7)), c(7L, 2L))
  }
  fit <- robust$nuts
  expect_s3_class(bayesplot::mcmc_trace(fit, np = bayesplot::nuts_params(fit)) |> suppressMessages(), "ggplot")
  expect_equal(bayesplot::rhat(fit)[["log(x)"]], posterior::rhat(as.array(fit)[,, "log(x)"]), tolerance = 1e-3)
  expect_identical(nrow(bayesplot::log_posterior(fit)), 2000L)
})
