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
    x = rnorm(n), count = rpois(n, 4), flag = runif(n) < 0.5, text = sample(c("b", "A", "a", "B"), n, TRUE),
    g = factor(sample(c("low", "mid", "high"), n, TRUE), c("mid", "unused", "low", "high")),
    dose = factor(sample(c("s", "m", "l"), n, TRUE), c("s", "m", "l"), ordered = TRUE),
    day = as.Date("1970-01-01") + sample(30, n, TRUE), w = sample(3, n, TRUE), row.names = paste0("r", seq_len(n))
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
