# Simulates data.csv, and stores in answers.json what glm, betareg and sandwich make of it.
# Run it in this folder: Rscript make_reference.R
library(betareg)
library(sandwich)

set.seed(19)
n <- 120
d <- data.frame(x = round(rnorm(n), 3), z = round(runif(n), 3), g = sample(c("a", "b", "c"), n, TRUE),
                firm = sample(10, n, TRUE), year = sample(8, n, TRUE), w = round(rlnorm(n), 3),
                trials = sample(3:20, n, TRUE))
mu <- plogis(-0.4 + 0.6 * d$x + 0.4 * (d$g == "b") + rnorm(10, 0, 0.5)[d$firm] + rnorm(8, 0, 0.5)[d$year])
d$y <- round(rbeta(n, 12 * mu, 12 * (1 - mu)), 5)
d$s <- rbinom(n, d$trials, d$y)
d$share <- round(d$s / d$trials, 5)
write.csv(d, "data.csv", row.names = FALSE)

answer <- function(fit, covariance = vcov(fit)) list(coef = unname(coef(fit)), se = unname(sqrt(diag(covariance))))
tight <- glm.control(1e-15, 200)
loglog <- structure(list(linkfun = function(m) -log(-log(m)), linkinv = function(e) exp(-exp(-e)),
  mu.eta = function(e) exp(-e - exp(-e)), valideta = function(e) TRUE, name = "loglog"), class = "link-glm")
out <- list(versions = c(R.version.string, paste("betareg", packageVersion("betareg")),
                         paste("sandwich", packageVersion("sandwich"))))

for (link in list("logit", "probit", "cloglog", "cauchit", loglog)) {
  family <- quasibinomial(link)
  fits <- list(plain = glm(share ~ g + x, family, d, control = tight),
               weights = glm(share ~ g + x, family, d, weights = w, control = tight),
               counts = glm(cbind(s, trials - s) ~ g + x, family, d, control = tight))
  out$fractional[[family$link]] <- lapply(fits, function(fit) answer(fit, sandwich(fit)))
}

# Under the log link the responses are halved, which keeps every mean below 1.
halved <- glm(share / 2 ~ g + x, quasibinomial("log"), d, start = c(-1.5, 0, 0, 0), control = tight)
out$log <- answer(halved, sandwich(halved))

fit <- glm(share ~ g + x, quasibinomial("probit"), d, control = tight)
weighted <- update(fit, weights = w)
out$covariances <- lapply(list(
  nonrobust = vcov(fit), HC1 = vcovHC(fit, "HC1"), HC3 = vcovHC(fit, "HC3"),
  CR1 = vcovCL(fit, ~firm, type = "HC1"),
  two_way = vcovCL(update(fit, . ~ 1), ~ firm + year, type = "HC1"),
  weighted_HC3 = vcovHC(weighted, "HC3"), weighted_CR1 = vcovCL(weighted, ~firm, type = "HC1"),
  jackknife = vcovJK(fit, ~firm, center = "estimate")
), function(covariance) unname(sqrt(diag(covariance))))

out$influence <- list(hat = unname(hatvalues(weighted)[1:5]), cook = unname(cooks.distance(weighted)[1:5]))

surveyed <- betareg(y ~ g + x, d, weights = w)
out$surveyed <- answer(surveyed, sandwich(surveyed))

full <- transform(d, h = ifelse(year > 4, "late", "early"), f = sprintf("f%02d", firm),
                  region = ifelse(firm > 6, "south", "north"))
gapped <- subset(full, g != "b" | h != "late")
for (right in c("g * h", "g:h", "x * g * h", "region + f + x", "f + region", "region / f", "ordered(g) * h")) {
  out$aliased[[right]] <- unname(coef(glm(paste("y ~", right), quasibinomial, gapped, control = glm.control(1e-10))))
}

few <- d[1:30, ]
for (type in c("ML", "BC", "BR")) {
  out$beta[[type]] <- list(constant = answer(betareg(y ~ g + x, few, type = type)),
                           regressed = answer(betareg(y ~ g + x | z, few, link = "probit", type = type)))
}
jsonlite::write_json(out, "answers.json", digits = 12, pretty = TRUE)
