# What users of betareg, glmmTMB, mgcv and FlexReg write, turned into the arguments of the Python function.

renamed_arguments <- c(
  link.mu = "link",
  zero.formula = "zero_formula",
  one.formula = "one_formula",
  n.chain = "chains",
  dist = "family",
  adapt_delta = "target_accept"
)

# What to write for an argument that has no counterpart of the same meaning.
rewrites <- c(
  n.iter = "For n.iter = 5000 with half of them warm-up, write draws = 2500, tune = 2500.",
  iter = "For iter = 2000 with half of them warm-up, write draws = 1000, tune = 1000.",
  warmup = "Write tune = for the warm-up iterations of each chain, and draws = for those that are kept.",
  warmup.perc = "Write tune = for the warm-up iterations of each chain, and draws = for those that are kept.",
  thin = "Leave it out: every draw is kept, and draws = says how many there are.",
  n = "Put the trials in the response: cbind(y, n - y) ~ x.",
  prior = "Write priors = list(x = prior_normal(0, 1)).",
  prior.beta = "Write priors = list(x = prior_normal(0, 100)), or priors = \"published\" for the paper's.",
  hyperparam.beta = "Write priors = list(x = prior_normal(0, 100)), or priors = \"published\" for the paper's.",
  prior.phi = "Write priors = list(\"(phi)\" = prior_gamma(2, 0.01)), or priors = prior_published(g = 0.001).",
  hyperparam.phi = "Write priors = list(\"(phi)\" = prior_gamma(2, 0.01)), or priors = prior_published(g = 0.001).",
  link.theta = "Leave it out. The overdispersion is theta = 1 / (phi + 1); give it terms with y ~ x | z.",
  verbose = "Write progress = TRUE or FALSE.",
  control = "Leave it out: the optimiser has no settings, and the sampler's are draws, tune and target_accept.",
  start = "Leave it out: the starting values come from the data.",
  nu = "Leave it out: family = \"xbetax\" estimates nu.",
  REML = "Leave it out and write method = \"ml\", or leave out both for a Bayesian fit.",
  random = "Put group effects in the formula: y ~ x + (1 | g).",
  knots = "Leave it out. For the ends of a cyclic smooth write s(x, bs = \"cc\", period = c(0, 12)).",
  model = "Leave it out: model.frame(fit) always works.",
  x = "Leave it out: model.matrix(fit) always works.",
  y = "Leave it out: model.response(model.frame(fit)) always works."
)

flexreg_types <- c(VIB = "vib", FB = "fb", Beta = "beta", FBB = "fbb", BetaBin = "betabinomial", Bin = "binomial")
betareg_types <- list(ML = NULL, BC = "corrected", BR = "reduced")
family_objects <- c(
  beta = "beta",
  Beta = "beta",
  `Beta regression` = "beta",
  ordbeta = "ordbeta",
  binomial = "binomial",
  bernoulli = "binomial",
  betabinomial = "betabinomial",
  beta_binomial = "betabinomial",
  gaussian = "normal",
  quasibinomial = "fractional"
)

# `options` with `name` set, unless the call has set it to something else.
with_option <- function(options, name, value, spelling) {
  if (!identical(options[[name]] %or% value, value)) {
    refuse("`", spelling, "` and `", name, "` disagree. Give one of them.")
  }
  options[[name]] <- value
  options
}

link_name <- function(link) if (inherits(link, "link-glm")) link$name else link

# The `formula`, the `options` that Python knows, and the submodel that coef() is to show.
respelt <- function(formula, options) {
  given <- options
  options[c(names(renamed_arguments), "type", "hessian", "phi", "link.phi", "dispformula", "ziformula")] <- NULL
  if (isFALSE(options[["REML"]])) {
    options[["REML"]] <- NULL
  }
  for (name in intersect(names(options), names(rewrites))) {
    refuse("There is no argument `", name, "`. ", rewrites[[name]])
  }
  for (name in intersect(names(given), names(renamed_arguments))) {
    options <- with_option(options, renamed_arguments[[name]], given[[name]], name)
  }
  options[["link"]] <- link_name(options[["link"]])
  options <- with_family_name(options)
  if (!is.null(given[["type"]])) {
    options <- with_type(options, given[["type"]])
  }
  if (isTRUE(options[["method"]] %in% c("REML", "ML"))) {
    refuse("Write method = \"ml\", which chooses smoothness as REML does.")
  }
  if (!is.null(given[["hessian"]])) {
    options <- with_option(options, "method", "ml", "hessian")
    if (!flag(given[["hessian"]], "hessian")) options <- with_option(options, "cov_type", "expected", "hessian")
  }
  options <- with_glmmtmb_formulas(options, given, formula)
  if (!is.null(given[["link.phi"]])) {
    formula <- with_precision_link(formula, link_name(given[["link.phi"]]), options)
  }
  list(formula = formula, options = options, shown = if (!flag(given[["phi"]] %or% TRUE, "phi")) "mean")
}

with_family_name <- function(options) {
  family <- options[["family"]]
  if (is.function(family)) {
    family <- tryCatch(family(), error = function(error) NA)
  }
  if (is.list(family) && is_string(family$family)) {
    if (!family$family %in% names(family_objects)) {
      refuse_unknown("family object", family$family, names(family_objects))
    }
    options <- with_option(options, "link", family$link, "family")
    family <- family$family
  }
  if (!is.null(family) && !is_string(family)) {
    refuse("`family` must be a name in quotes, such as \"vib\", or a family object such as binomial().")
  }
  options[["family"]] <- if (isTRUE(family %in% names(family_objects))) family_objects[[family]] else family
  options
}

# FlexReg's `type` is the family, and betareg's is the estimator.
with_type <- function(options, type) {
  if (one_of(type, "type", c(names(betareg_types), names(flexreg_types))) %in% names(flexreg_types)) {
    return(with_option(options, "family", flexreg_types[[type]], "type"))
  }
  options[["family"]] <- options[["family"]] %or% "beta"
  with_option(with_option(options, "method", "ml", "type"), "bias", betareg_types[[type]], "type")
}

with_glmmtmb_formulas <- function(options, given, formula) {
  zero <- given[["ziformula"]]
  if (!is.null(zero)) {
    zero <- as_formula(zero, "ziformula", environment(formula))
    if (identical(right_side(zero), quote(.))) {
      zero[[length(zero)]] <- sides_of(list(formula = formula))$mu
    }
    if (!identical(right_side(zero), 0)) options <- with_option(options, "zero_formula", zero, "ziformula")
  }
  if (!is.null(given[["dispformula"]])) {
    parameters <- family_facts(options[["family"]] %or% "vib")$parameters
    if (length(parameters) < 2) {
      refuse("The ", options[["family"]], " family has no dispersion. Leave `dispformula` out.")
    }
    options <- with_option(options, paste0(parameters[2], "_formula"), given[["dispformula"]], "dispformula")
  }
  options
}

# A constant phi is reported as it is, and one with a formula on the log scale: betareg's two defaults.
with_precision_link <- function(formula, link, options) {
  side <- sides_of(list(formula = formula))$phi
  if (identical(link, "log")) {
    if (is.null(side) && is.null(options[["phi_formula"]])) formula[[3]] <- call("|", formula[[3]], 1)
  } else if (identical(link, "identity") && identical(side %or% 1, 1) && is.null(options[["phi_formula"]])) {
    if (!is.null(side)) formula[[3]] <- formula[[3]][[2]]
  } else {
    refuse(
      "Terms for phi always have the log link, which keeps it positive. Write link.phi = \"log\", or leave `link.phi` ",
      "out; predict(fit, type = \"precision\") gives phi itself."
    )
  }
  formula
}
