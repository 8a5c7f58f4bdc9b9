# Without a Python that has propreg the tests are skipped, unless the caller has said that there is one.
has_python <- nzchar(Sys.getenv("PROPREG_REQUIRE_PYTHON")) ||
  (nzchar(Sys.getenv("RETICULATE_PYTHON")) && reticulate::py_module_available("propreg"))
needs_python <- function() skip_if_not(has_python, "RETICULATE_PYTHON is not a Python that has propreg")

rowers <- function() {
  ais <- reticulate::import("propreg", convert = FALSE)$load_dataset("ais")
  column <- function(name) unlist(reticulate::py_to_r(ais[name]$tolist()))
  all <- data.frame(sex = column("sex"), fat = column("Bfat") / 100, LBM = column("LBM"))
  all[column("sport") == "Row", ]
}

simulated <- function(n = 120) {
  set.seed(1)
  data <- data.frame(
    x = rnorm(n),
    count = rpois(n, 4),
    flag = runif(n) < 0.5,
    text = sample(c("b", "A", "a", "B"), n, TRUE),
    g = factor(sample(c("low", "mid", "high"), n, TRUE), c("mid", "unused", "low", "high")),
    dose = factor(sample(c("s", "m", "l"), n, TRUE), c("s", "m", "l"), ordered = TRUE),
    day = as.Date("1970-01-01") + sample(30, n, TRUE),
    w = sample(3, n, TRUE),
    row.names = paste0("r", seq_len(n))
  )
  mu <- plogis(0.5 * data$x + 0.3 * data$flag)
  data$y <- rbeta(n, 30 * mu, 30 * (1 - mu))
  data
}

beta_ml <- function(...) {
  call <- match.call(propreg)
  call[[1]] <- propreg
  call[c("family", "method")] <- list("beta", "ml")
  eval(call, parent.frame())
}

# An unbalanced trial with a grouping, large enough for glmmTMB and propreg to agree closely.
trial <- function(n = 240) {
  set.seed(2)
  data <- data.frame(
    x = runif(n, 1, 5),
    z = rnorm(n),
    arm = factor(sample(c("a", "b", "c"), n, TRUE, 3:1)),
    sex = factor(sample(c("f", "m"), n, TRUE)),
    site = factor(sample(12, n, TRUE)),
    n = sample(5:20, n, TRUE)
  )
  eta <- -0.5 + 0.4 * log(data$x) + 0.3 * (data$arm == "b") * (data$sex == "m") + rnorm(12, 0, 0.4)[data$site]
  data$y <- rbeta(n, 25 * plogis(eta), 25 * plogis(-eta))
  data$s <- rbinom(n, data$n, data$y)
  data
}

mistake <- function(code, pattern) {
  error <- expect_error(code, pattern, class = "propreg_error", fixed = TRUE)
  expect_no_match(conditionMessage(error), "Traceback|py_last_error|PropregError")
}

# glmmTMB warns as it loads if TMB has been updated since it was built.
needs <- function(...) {
  for (package in c(...)) {
    suppressWarnings(skip_if_not_installed(package))
  }
}
