# Simulates trial.csv, an unbalanced trial, and stores what emmeans and car give for glmmTMB's fits of it.
# Run in this folder: Rscript make_reference.R
suppressMessages({library(glmmTMB); library(emmeans); library(car)})
set.seed(18)
people <- data.frame(id = sprintf("p%02d", 1:70), arm = sample(c("a", "b", "c"), 70, TRUE, c(5, 3, 2)),
                     sex = sample(0:1, 70, TRUE, c(7, 3)), age = round(rnorm(70, 50, 10)), u = rnorm(70, 0, 0.5))
d <- merge(people, data.frame(visit = c("v1", "v2", "v3", "v4")))
d <- d[runif(nrow(d)) < c(v1 = 1, v2 = 0.9, v3 = 0.75, v4 = 0.6)[d$visit], ]
time <- as.integer(factor(d$visit)) - 1
mu <- plogis(-0.8 + 0.02 * (d$age - 50) + 0.3 * d$sex + time * c(a = 0.05, b = 0.2, c = 0.35)[d$arm] + d$u)
d$y <- round(rbeta(nrow(d), 30 * mu, 30 * (1 - mu)), 4)
d$n <- sample(10:40, nrow(d), TRUE)
d$s <- rbinom(nrow(d), d$n, d$y)
write.csv(d[names(d) != "u"], "trial.csv", row.names = FALSE)

# Age is in decades because glmmTMB's Hessian comes from differences with a fixed step.
models <- list(
  fixed = list(y ~ arm * visit + arm * I(age / 10) + sex, beta_family(), ~ visit),
  grouped = list(y ~ arm * visit + I(age / 10) + sex + (1 | id), beta_family(), ~ 1),
  counts = list(cbind(s, n - s) ~ arm * visit + I(age / 10) + (1 | id), binomial(), ~ 1)
)
numbers <- function(x, ...) {
  s <- summary(x, infer = TRUE, ...)
  cbind(s[[attr(s, "estName")]], s$SE, s$asymp.LCL, s$asymp.UCL, s$p.value)
}
answers <- lapply(models, function(m) {
  refit <- function() glmmTMB(m[[1]], d, m[[2]], dispformula = m[[3]],
                              control = glmmTMBControl(optCtrl = list(rel.tol = 1e-12, iter.max = 1e3, eval.max = 1e3)))
  fit <- suppressWarnings(refit())
  link <- emmeans(fit, ~ arm | visit)
  response <- emmeans(regrid(ref_grid(fit)), ~ arm | visit)
  visits <- emmeans(regrid(ref_grid(fit, at = list(age = c(40, 70)))), ~ visit)
  tables <- list(
    link = numbers(link), response = numbers(response), at = numbers(visits),
    tukey = numbers(contrast(response, "revpairwise")),
    odds = numbers(contrast(link, "revpairwise"), type = "response"),
    ratio = numbers(contrast(regrid(response, "log"), "trt.vs.ctrl"), type = "response", adjust = "none"),
    holm = numbers(contrast(visits, "consec"), adjust = "holm"),
    fdr = numbers(contrast(visits, "revpairwise"), adjust = "fdr"),
    trend = numbers(contrast(visits, list(trend = c(-3, -1, 1, 3)))),
    interaction = numbers(contrast(link, interaction = "revpairwise", by = NULL)),
    type2 = unname(as.matrix(Anova(fit, 2)))
  )
  old <- options(contrasts = c("contr.sum", "contr.poly"))
  on.exit(options(old))
  c(tables, list(type3 = unname(as.matrix(Anova(suppressWarnings(refit()), 3)))[-1, ]))
})
answers$versions <- sapply(c("glmmTMB", "emmeans", "car"), function(p) paste(p, packageVersion(p)))
jsonlite::write_json(answers, "answers.json", digits = I(8))
